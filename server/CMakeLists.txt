find_package(CLI11 CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)

add_compile_definitions(TENFOLD_VERSION="${PROJECT_VERSION}")

# Each folder is a layer, and may include only those that its target links.
foreach(layer store methods embedded catalog admission access telemetry web transport)
  add_subdirectory(${layer})
endforeach()

add_executable(tenfold-server flags.cc main.cc)
target_include_directories(tenfold-server PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenfold-server PRIVATE tenfold::transport absl::time CLI11::CLI11)
# It runs once, and CLI11 is slow to optimize.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
tenfold_use_allocator(tenfold-server)
