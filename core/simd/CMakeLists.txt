find_package(hwy CONFIG REQUIRED)
find_library(TENFOLD_SLEEF sleef REQUIRED)

tenfold_layer(simd numeric)
target_link_libraries(tenfold_simd PRIVATE hwy::hwy ${TENFOLD_SLEEF})
# Highway includes each kernel once per target, so they cannot share a translation unit. And the
# inexact flag is read and cleared out of line, so that no arithmetic moves past it.
set_target_properties(tenfold_simd PROPERTIES UNITY_BUILD OFF)
# The compiler is left to interleave the unrolled kernels.
if(NOT TENFOLD_SANITIZE)
  target_compile_options(tenfold_simd PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
endif()

# Kernels keep vectors in structs, which rules out those whose size is not known when compiling.
# Extensions of AVX-512 (Highway's AVX3), and the targets between AVX2 and the baseline, are left out
# to keep the build short.
target_compile_definitions(tenfold_simd PRIVATE
  "HWY_DISABLED_TARGETS=((HWY_AVX3-1)|HWY_SSE4|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
# Every aarch64 processor has NEON, and GCC cannot put its vectors in a std::array under a pragma that
# names another target. The last two turn that pragma off, in new versions of Highway and in old ones.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_definitions(tenfold_simd PRIVATE
    HWY_COMPILE_ONLY_STATIC HWY_DISABLE_ATTR TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
