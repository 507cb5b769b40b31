find_package(GTest CONFIG REQUIRED)

# Test code spends its time in the compiler, not in running.
set(TENFOLD_TEST_OPTIONS -O0)

# tenfold_test(<name> SOURCES <file>... LIBRARIES <target>... [SHARDS <n>] [WAITS]) declares a GoogleTest
# program. Its shards run side by side, and three of one that mostly WAITS share a core.
function(tenfold_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "WAITS" "SHARDS" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${TENFOLD_TEST_OPTIONS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(NOT arg_SHARDS)
    set(arg_SHARDS 1)
  endif()
  foreach(shard RANGE 1 ${arg_SHARDS})
    math(EXPR index "${shard} - 1")
    add_test(NAME ${name}.${shard} COMMAND ${name} --gtest_brief=1
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name}.${shard} PROPERTIES
                         ENVIRONMENT "GTEST_TOTAL_SHARDS=${arg_SHARDS};GTEST_SHARD_INDEX=${index}")
    if(NOT arg_WAITS)
      set_tests_properties(${name}.${shard} PROPERTIES PROCESSORS 3)
    endif()
  endforeach()
endfunction()

add_subdirectory(reference)
if(TENFOLD_ENGINE_ONLY)
  add_subdirectory(core/engine)
  return()
endif()
add_subdirectory(core)
add_subdirectory(methods)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(fuzz)
add_subdirectory(bench)
add_subdirectory(tsan)
