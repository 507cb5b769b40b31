find_package(nlohmann_json CONFIG REQUIRED)

# Neither links the allocator: they stand for programs that users write.
add_executable(baseline_server EXCLUDE_FROM_ALL baseline_server.cc)
target_link_libraries(baseline_server PRIVATE tenfold::stubs)

add_executable(service_bench EXCLUDE_FROM_ALL server_process.cc service_bench.cc sources.cc)
target_include_directories(service_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(service_bench PRIVATE tenfold::client tenfold::io tenfold::stubs
                                            nlohmann_json::nlohmann_json)
target_compile_definitions(service_bench PRIVATE TENFOLD_SERVER="$<TARGET_FILE:tenfold-server>"
                           TENFOLD_BASELINE_SERVER="$<TARGET_FILE:baseline_server>")
add_dependencies(service_bench baseline_server tenfold-server)
set_target_properties(baseline_server service_bench PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
