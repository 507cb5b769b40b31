# Compiler settings, and the functions that declare Tenfold's libraries and programs.
include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)
# A target's sources are compiled as one, so that the templates they share are instantiated once.
# File-local names must differ within a target.
option(TENFOLD_UNITY_BUILD "Compile the sources of each target as one" ON)
set(CMAKE_UNITY_BUILD ${TENFOLD_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# GCC spends a twentieth of its time collecting garbage. With this floor, in KiB, it first collects
# when its heap is twice as large: about 1 GB.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=500000>")
# GCC takes a batched source for a header, and an empty InlinedVector's room for a value.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-maybe-uninitialized>")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Exact sums need every operation rounded as written, so the compiler may not fuse any.
add_compile_options(-ffp-contract=off)
# These let it vectorize plain loops, and change no result.
add_compile_options(-fno-math-errno -fno-trapping-math -fopenmp-simd)
add_compile_options(-fPIC -fno-semantic-interposition -pthread -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)
add_link_options(-pthread) # Before glibc 2.34, threads are a library of their own.
# The compilers of two conda environments look alike to ccache, which would then hand one the
# objects that the other compiled against different headers. This tells them apart.
if(CMAKE_CXX_COMPILER STREQUAL "$ENV{CXX}" AND CMAKE_CXX_COMPILER MATCHES "/tenfold-build-([0-9a-f]+)/")
  add_compile_definitions(TENFOLD_ENVIRONMENT_${CMAKE_MATCH_1})
endif()
if(TENFOLD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Public headers are included as "tenfold/...", in this tree just as where they are installed.
set(TENFOLD_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${TENFOLD_INCLUDE_DIR}/tenfold)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/core ${TENFOLD_INCLUDE_DIR}/tenfold/core SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/proto ${TENFOLD_INCLUDE_DIR}/tenfold/proto SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/client/cpp ${TENFOLD_INCLUDE_DIR}/tenfold/client SYMBOLIC)

# Sources that a linter needs to exist.
add_custom_target(tenfold_generated)

# Declares the static library tenfold_<name>, known to users as tenfold::<name>.
function(tenfold_library name)
  add_library(tenfold_${name} STATIC ${ARGN})
  add_library(tenfold::${name} ALIAS tenfold_${name})
  set_target_properties(tenfold_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(tenfold_${name} PUBLIC cxx_std_20)
  target_include_directories(tenfold_${name}
    PUBLIC $<BUILD_INTERFACE:${TENFOLD_INCLUDE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR})
endfunction()

# Declares the sources of the current folder as the library tenfold::<name>, on top of the layers that
# follow. scripts/check_layers.py lets the folder include only those, and what lies below them.
function(tenfold_layer name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  tenfold_library(${name} ${sources})
  list(TRANSFORM ARGN PREPEND tenfold:: OUTPUT_VARIABLE layers)
  target_link_libraries(tenfold_${name} PUBLIC ${layers})
endfunction()

# Links jemalloc, which keeps freed memory: page faults on fresh buffers cost more than reducing them.
function(tenfold_use_allocator target)
  if(NOT TENFOLD_SANITIZE)
    find_library(TENFOLD_JEMALLOC jemalloc REQUIRED)
    target_link_libraries(${target} PRIVATE -Wl,--push-state,--no-as-needed ${TENFOLD_JEMALLOC} -Wl,--pop-state)
  endif()
endfunction()
