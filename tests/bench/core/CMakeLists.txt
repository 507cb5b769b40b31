# What the benchmarks need of C++ in their own process.
add_library(tenfold_bench_bridge MODULE EXCLUDE_FROM_ALL bridge.cc)
target_link_libraries(tenfold_bench_bridge PRIVATE tenfold::core)
set_target_properties(tenfold_bench_bridge PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
