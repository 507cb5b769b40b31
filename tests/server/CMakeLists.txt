find_package(OpenSSL REQUIRED)

# A real server on loopback, for any test that needs one.
add_library(tenfold_test_server STATIC test_server.cc)
target_include_directories(tenfold_test_server PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(tenfold_test_server PRIVATE ${TENFOLD_TEST_OPTIONS})
target_link_libraries(tenfold_test_server PUBLIC tenfold::transport PRIVATE OpenSSL::Crypto)

tenfold_test(server_test SHARDS 4 WAITS
  SOURCES access_test.cc api_test.cc batch_test.cc budget_test.cc calls.cc operands_test.cc overload_test.cc
          process_test.cc property_test.cc slow_caller_test.cc sources_test.cc stream_test.cc transport_test.cc
          wire_test.cc threads_test.cc call_threads_test.cc timers_test.cc
  LIBRARIES tenfold_test_server tenfold_reference tenfold::stubs)
tenfold_test(http_test WAITS SOURCES http_overload_test.cc LIBRARIES tenfold_test_server)
add_dependencies(server_test tenfold-server)
set_source_files_properties(process_test.cc PROPERTIES
  COMPILE_DEFINITIONS TENFOLD_SERVER="$<TARGET_FILE:tenfold-server>")
