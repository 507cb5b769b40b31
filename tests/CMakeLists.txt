find_package(GTest CONFIG REQUIRED)

# Test code spends its time in the compiler, not in running.
set(TENFOLD_TEST_OPTIONS -O0)

# tenfold_test(<name> SOURCES <file>... LIBRARIES <target>...) declares a GoogleTest program.
function(tenfold_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${TENFOLD_TEST_OPTIONS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

add_subdirectory(reference)
add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(fuzz)
add_subdirectory(bench)
