find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED) # Debian ships no config file.
endif()
find_package(gRPC CONFIG REQUIRED)

# Adds to `target` the code that protoc makes from the given files. `kind` is cpp for messages or
# grpc for stubs.
function(tenfold_generate target kind)
  set(options --${kind}_out=${TENFOLD_INCLUDE_DIR})
  set(suffix pb)
  if(kind STREQUAL grpc)
    list(APPEND options --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    set(suffix grpc.pb)
  endif()
  list(TRANSFORM ARGN REPLACE "^(.*)proto$" "${TENFOLD_INCLUDE_DIR}/\\1${suffix}.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARGN REPLACE "^(.*)proto$" "${TENFOLD_INCLUDE_DIR}/\\1${suffix}.h" OUTPUT_VARIABLE headers)
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc --proto_path=. ${options} ${ARGN}
    DEPENDS ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
  add_custom_target(${target}_generated DEPENDS ${sources} ${headers})
  add_dependencies(${target} ${target}_generated)
  add_dependencies(tenfold_generated ${target}_generated)
  target_sources(${target} PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The messages, and their conversion to and from core types.
tenfold_layer(proto base)
tenfold_generate(tenfold_proto cpp tenfold/v1/coordinates.proto
                 tenfold/v1/errors.proto tenfold/v1/graph.proto tenfold/v1/inference.proto
                 tenfold/v1/inspection.proto tenfold/v1/spec.proto tenfold/v1/tenfold.proto
                 tenfold/v1/tensor.proto)
target_link_libraries(tenfold_proto PUBLIC protobuf::libprotobuf)
add_subdirectory(rpc)

if(TENFOLD_BUILD_SERVER)
  # gRPC's own protocols stay out of tenfold::proto: a program that linked a second copy of their
  # descriptors would abort at start-up.
  foreach(name health reflection)
    tenfold_library(${name}_proto)
    tenfold_generate(tenfold_${name}_proto cpp grpc/${name}/v1/${name}.proto)
    target_link_libraries(tenfold_${name}_proto PUBLIC protobuf::libprotobuf)
  endforeach()
endif()

if(TENFOLD_BUILD_TESTS)
  # Plain generated stubs, which tests and benchmarks use as any other program would.
  tenfold_library(stubs)
  tenfold_generate(tenfold_stubs grpc tenfold/v1/tenfold.proto)
  target_link_libraries(tenfold_stubs PUBLIC tenfold::rpc)
endif()
