add_subdirectory(core)
add_subdirectory(service)

# The bare loop of cubes.py, made for the machine that runs it.
add_library(tenfold_bench_cubes MODULE EXCLUDE_FROM_ALL cubes_loop.cc)
target_link_libraries(tenfold_bench_cubes PRIVATE tenfold::codec PkgConfig::codecs)
target_compile_options(tenfold_bench_cubes PRIVATE -O3 -march=native)
set_target_properties(tenfold_bench_cubes PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
