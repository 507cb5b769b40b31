# Parsing library headers is most of the time that a source file takes, so each part of the tree
# shares one precompiled set. Sources still include all that they use; the linter runs without these.

set(standard_headers
  <algorithm> <array> <atomic> <bit> <bitset> <chrono> <cmath> <complex> <functional> <map> <memory>
  <mutex> <numeric> <optional> <span> <string> <thread> <variant> <vector>
  <absl/container/inlined_vector.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h>)
set(rpc_headers <grpcpp/grpcpp.h> <tenfold/v1/tenfold.pb.h>)
set(test_headers <random> <gmock/gmock.h> <gtest/gtest.h>)

function(tenfold_reuse_headers set directory options)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "STATIC_LIBRARY|OBJECT_LIBRARY|EXECUTABLE")
      # The compiler only accepts the headers under the macros and options they were built with.
      target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:${set},COMPILE_DEFINITIONS>)
      target_include_directories(${target} PRIVATE ${TENFOLD_INCLUDE_DIR})
      target_compile_options(${target} PRIVATE ${options} $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
      target_precompile_headers(${target} REUSE_FROM ${set})
    endif()
  endforeach()
  get_directory_property(subdirectories DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    tenfold_reuse_headers(${set} ${subdirectory} "${options}")
  endforeach()
endfunction()

function(tenfold_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES;OPTIONS;DIRECTORIES")
  set(set tenfold_${name}_headers)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
  add_library(${set} STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  set_target_properties(${set} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${set} PRIVATE ${TENFOLD_INCLUDE_DIR})
  target_link_libraries(${set} PRIVATE absl::base ${arg_LIBRARIES})
  target_compile_options(${set} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${set} PRIVATE ${standard_headers} ${arg_HEADERS})
  if(gRPC::grpc++ IN_LIST arg_LIBRARIES)
    add_dependencies(${set} tenfold_proto_generated)
  endif()
  foreach(directory IN LISTS arg_DIRECTORIES)
    tenfold_reuse_headers(${set} ${directory} "${arg_OPTIONS}")
  endforeach()
endfunction()

set(rpc_libraries gRPC::grpc++ protobuf::libprotobuf)
set(standard_directories core)
set(rpc_directories proto client/cpp)
if(TENFOLD_BUILD_SERVER)
  list(APPEND rpc_directories server client/cli)
endif()
if(TENFOLD_BUILD_TESTS)
  list(APPEND standard_directories tests/reference)
  tenfold_precompile(test HEADERS ${test_headers} LIBRARIES GTest::gmock OPTIONS -O0
                     DIRECTORIES tests/core)
  tenfold_precompile(rpc_test HEADERS ${rpc_headers} ${test_headers} OPTIONS -O0
                     LIBRARIES ${rpc_libraries} GTest::gmock DIRECTORIES tests/server tests/client)
endif()
tenfold_precompile(standard DIRECTORIES ${standard_directories})
tenfold_precompile(rpc HEADERS ${rpc_headers} LIBRARIES ${rpc_libraries}
                   DIRECTORIES ${rpc_directories})
