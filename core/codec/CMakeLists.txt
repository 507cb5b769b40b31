find_package(BZip2 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(hwy CONFIG REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET GLOBAL blosc libdeflate libisal liblz4 liblzf libzstd)
find_library(TENFOLD_SZIP sz REQUIRED)

tenfold_layer(codec tensor)
target_link_libraries(tenfold_codec PRIVATE PkgConfig::codecs BZip2::BZip2 ${TENFOLD_SZIP} hwy::hwy)
# Highway includes them once per target. Memory is their limit, so AVX2 is wide enough.
set_source_files_properties(byte_order.cc ggml_blocks.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=((HWY_AVX2-1)|HWY_SSE4|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
