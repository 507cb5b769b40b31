# Highway includes each of these once per target, so they cannot share a translation unit.
set(kernels arg_extremes.cc condense.cc convert.cc elementwise.cc exponentials.cc extremes.cc
            fill.cc float_sum.cc integer_sum.cc moments.cc product.cc transpose.cc)
target_sources(tenfold_core PRIVATE ${kernels} float_environment.cc lookahead.cc target.cc)
# The inexact flag is read and cleared out of line, so that no arithmetic moves past it.
set_source_files_properties(${kernels} float_environment.cc TARGET_DIRECTORY tenfold_core
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Kernels keep vectors in structs, which rules out those whose size is not known when compiling.
# Extensions of AVX-512 (Highway's AVX3), and the targets between AVX2 and the baseline, are left out
# to keep the build short.
target_compile_definitions(tenfold_core PRIVATE
  "HWY_DISABLED_TARGETS=((HWY_AVX3-1)|HWY_SSE4|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
