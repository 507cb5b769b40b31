# `./dev tsan`. Only the layers that share state between threads are compiled again, with
# ThreadSanitizer; the linker takes the rest from the ordinary libraries.
find_package(OpenSSL REQUIRED)
add_executable(tsan_test EXCLUDE_FROM_ALL)
foreach(folder core/cache core/exec core/tile core/planner core/engine server/store server/admission server/telemetry server/transport)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  target_sources(tsan_test PRIVATE ${sources})
endforeach()
set(tests budget_test.cc calls.cc overload_test.cc slow_caller_test.cc test_server.cc threads_test.cc
          call_threads_test.cc http_overload_test.cc timers_test.cc)
list(TRANSFORM tests PREPEND ${PROJECT_SOURCE_DIR}/tests/server/)
set_source_files_properties(${tests} PROPERTIES UNITY_GROUP tests)
target_sources(tsan_test PRIVATE ${tests})

set_target_properties(tsan_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
  LINKER_TYPE BFD EXPORT_COMPILE_COMMANDS OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_include_directories(tsan_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tsan_test PRIVATE TENFOLD_VERSION="${PROJECT_VERSION}")
target_compile_options(tsan_test PRIVATE -fsanitize=thread -O0 -g1
  -include ${CMAKE_CURRENT_SOURCE_DIR}/prebuilt.h)
target_link_options(tsan_test PRIVATE -fsanitize=thread
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/private_templates.map)
target_link_libraries(tsan_test PRIVATE tenfold::transport tenfold::stubs TBB::tbb OpenSSL::SSL PkgConfig::libevent
  nlohmann_json::nlohmann_json prometheus-cpp::pull spdlog::spdlog GTest::gmock GTest::gtest_main)
