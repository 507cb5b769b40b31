// SLEEF's functions of doubles, on Highway's vectors. These are its "cinz" variants, which use no
// fused multiply-add and so give the same bits on every CPU. `_u10` is within 1.0 ulp, and so on.
#if defined(TENFOLD_SIMD_SLEEF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_SIMD_SLEEF_INL_H
#undef TENFOLD_SIMD_SLEEF_INL_H
#else
#define TENFOLD_SIMD_SLEEF_INL_H
#endif

#include "tenfold/core/simd/map-inl.h"

// sleef.h declares only the variants that the whole file is compiled for, so they are declared
// here.
#undef TENFOLD_SLEEF_NAME
#undef TENFOLD_SLEEF_LANES
#if HWY_ARCH_ARM_A64
#define TENFOLD_SLEEF_NAME(name, ulp) Sleef_cinz_##name##d2_##ulp##advsimdnofma
#define TENFOLD_SLEEF_LANES 2
#elif HWY_TARGET <= HWY_AVX3
#define TENFOLD_SLEEF_NAME(name, ulp) Sleef_cinz_##name##d8_##ulp##avx512fnofma
#define TENFOLD_SLEEF_LANES 8
#elif HWY_TARGET == HWY_AVX2
#define TENFOLD_SLEEF_NAME(name, ulp) Sleef_cinz_##name##d4_##ulp##avx
#define TENFOLD_SLEEF_LANES 4
#else
#define TENFOLD_SLEEF_NAME(name, ulp) Sleef_cinz_##name##d2_##ulp##sse2
#define TENFOLD_SLEEF_LANES 2
#endif

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE::sleef {

using Raw [[gnu::vector_size(8 * TENFOLD_SLEEF_LANES)]] = double;

// Highway's vector may be the shorter, where it only emulates one.
HWY_INLINE Raw ToRaw(DoubleVector v) {
  Raw raw = {};
  hn::StoreU(v, Doubles(), reinterpret_cast<double*>(&raw));
  return raw;
}

HWY_INLINE DoubleVector FromRaw(Raw raw) {
  return hn::LoadU(Doubles(), reinterpret_cast<const double*>(&raw));
}

#define TENFOLD_SLEEF_UNARY(name, ulp)                       \
  extern "C" Raw TENFOLD_SLEEF_NAME(name, ulp)(Raw);         \
  HWY_INLINE DoubleVector name##_##ulp(DoubleVector x) {     \
    return FromRaw(TENFOLD_SLEEF_NAME(name, ulp)(ToRaw(x))); \
  }
#define TENFOLD_SLEEF_BINARY(name, ulp)                                  \
  extern "C" Raw TENFOLD_SLEEF_NAME(name, ulp)(Raw, Raw);                \
  HWY_INLINE DoubleVector name##_##ulp(DoubleVector x, DoubleVector y) { \
    return FromRaw(TENFOLD_SLEEF_NAME(name, ulp)(ToRaw(x), ToRaw(y)));   \
  }

TENFOLD_SLEEF_UNARY(exp, u10)
TENFOLD_SLEEF_UNARY(expm1, u10)
TENFOLD_SLEEF_UNARY(log, u10)
TENFOLD_SLEEF_UNARY(log1p, u10)
TENFOLD_SLEEF_UNARY(log2, u10)
TENFOLD_SLEEF_UNARY(log10, u10)
TENFOLD_SLEEF_UNARY(sin, u10)
TENFOLD_SLEEF_UNARY(sin, u35)
TENFOLD_SLEEF_UNARY(cos, u10)
TENFOLD_SLEEF_UNARY(cos, u35)
TENFOLD_SLEEF_UNARY(tan, u10)
TENFOLD_SLEEF_UNARY(tan, u35)
TENFOLD_SLEEF_UNARY(asin, u10)
TENFOLD_SLEEF_UNARY(asin, u35)
TENFOLD_SLEEF_UNARY(acos, u10)
TENFOLD_SLEEF_UNARY(acos, u35)
TENFOLD_SLEEF_UNARY(atan, u10)
TENFOLD_SLEEF_UNARY(atan, u35)
TENFOLD_SLEEF_UNARY(tanh, u10)
TENFOLD_SLEEF_BINARY(atan2, u10)
TENFOLD_SLEEF_BINARY(atan2, u35)
TENFOLD_SLEEF_BINARY(pow, u10)
TENFOLD_SLEEF_BINARY(hypot, u05)

#undef TENFOLD_SLEEF_UNARY
#undef TENFOLD_SLEEF_BINARY

}  // namespace tenfold::simd::HWY_NAMESPACE::sleef
HWY_AFTER_NAMESPACE();

#endif
