find_package(TBB CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# The reductions themselves: engine, ops and kernels.
tenfold_library(core accumulator.cc context.cc derivative.cc finisher.cc input_point.cc partial.cc
                partial_format.cc partial_regions.cc program.cc reduce.cc stream.cc stream_queue.cc
                sweep.cc tasks.cc tile_reader.cc tiling.cc)
target_link_libraries(tenfold_core PUBLIC tenfold::base PRIVATE TBB::tbb hwy::hwy ZLIB::ZLIB)
add_subdirectory(../ops ops)
add_subdirectory(../simd simd)

# Loops over groups are left to the compiler to vectorize, and unrolled kernels to interleave.
if(NOT TENFOLD_SANITIZE)
  target_compile_options(tenfold_core PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic -funswitch-loops -fschedule-insns -fsched-pressure>)
endif()
