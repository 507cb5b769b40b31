option(TENFOLD_LIBFUZZER "Link the fuzz targets with libFuzzer, as scripts/fuzz.sh does" OFF)
find_package(ZLIB REQUIRED)

# Declares <name>_fuzzer. Without libFuzzer it is a test that replays seeds/<name>.
function(tenfold_fuzzer name)
  set(target ${name}_fuzzer)
  add_executable(${target} ${target}.cc)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE tenfold_fuzz_entry ${ARGN})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(NOT TENFOLD_LIBFUZZER)
    add_test(NAME ${target} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  endif()
endfunction()

add_compile_options(${TENFOLD_TEST_OPTIONS})
add_library(tenfold_fuzz_entry OBJECT $<IF:$<BOOL:${TENFOLD_LIBFUZZER}>,libfuzzer_entry.cc,replay.cc>)
target_include_directories(tenfold_fuzz_entry PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenfold_fuzz_entry PUBLIC tenfold::base)
target_link_options(tenfold_fuzz_entry INTERFACE $<$<BOOL:${TENFOLD_LIBFUZZER}>:-fsanitize=fuzzer>)

add_library(tenfold_fuzz_call STATIC call.cc)
target_link_libraries(tenfold_fuzz_call PUBLIC tenfold::admission tenfold::catalog tenfold::rpc tenfold_reference)

tenfold_fuzzer(file tenfold::io)
tenfold_fuzzer(response tenfold::store)
tenfold_fuzzer(partial tenfold::core tenfold_reference ZLIB::ZLIB)
tenfold_fuzzer(request tenfold_fuzz_call)
tenfold_fuzzer(stream tenfold_fuzz_call)
