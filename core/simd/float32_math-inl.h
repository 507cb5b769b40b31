// Exponentials, logarithms and powers of float32, as kernels for MapElements. They work in float64,
// where a short series has bits to spare, and round once. That is several times as fast as SLEEF's
// pairs of floats. Nothing is fused, so every target gives the same bits.
#if defined(TENFOLD_SIMD_FLOAT32_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_SIMD_FLOAT32_MATH_INL_H
#undef TENFOLD_SIMD_FLOAT32_MATH_INL_H
#else
#define TENFOLD_SIMD_FLOAT32_MATH_INL_H
#endif

#include <bit>
#include <cmath>
#include <numbers>

#include "hwy/highway.h"
#include "tenfold/core/simd/elementwise.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {

// 2^t - less. It is 2^k * e^r for a whole k and |r| <= ln(2) / 2, with Taylor's series for e^r - 1,
// whose relative error is under 2^-30.
HWY_INLINE double Exp2Less(double t, double less) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // Adding it leaves k's exponent field low down.
  t = t < -200 ? -200 : t;
  t = t > 200 ? 200 : t;
  const double shifted = t + kRounder;
  const double r = (t - (shifted - kRounder)) * std::numbers::ln2;
  const double r2 = r * r;
  const double low = (1 + r * (1.0 / 2)) + r2 * (1.0 / 6 + r * (1.0 / 24));
  const double high = (1.0 / 120 + r * (1.0 / 720)) + r2 * (1.0 / 5040 + r * (1.0 / 40320));
  const auto power = std::bit_cast<double>(std::bit_cast<uint64_t>(shifted) << 52);
  return (power - less) + (power * r) * (low + (r2 * r2) * high);
}

// The logarithm of x = 2^k * m, for m within a factor of sqrt(2) of 1, is k + 2 atanh(s) / ln(2)
// with s = (m - 1) / (m + 1). The series' relative error is under 2^-34. Precondition: x is not
// subnormal.
HWY_INLINE double Log2(double x) {
  constexpr auto kLeast = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;
  const uint64_t bits = std::bit_cast<uint64_t>(x) + (std::bit_cast<uint64_t>(1.0) - kLeast);
  const double k =
      std::bit_cast<double>((bits >> 52) | std::bit_cast<uint64_t>(0x1p52)) - (0x1p52 + 1023);
  const auto m = std::bit_cast<double>((bits & kFraction) + kLeast);
  const double s = (m - 1) / (m + 1);
  const double z = s * s;
  const double z2 = z * z;
  const double series =
      (1 + z * (1.0 / 3)) + z2 * ((1.0 / 5 + z * (1.0 / 7)) + z2 * (1.0 / 9 + z * (1.0 / 11)));
  const double finite = k + (s * (2 * std::numbers::log2e)) * series;
  const double special = x == 0 ? -HUGE_VAL : x > 0 ? x : NAN;
  return (x > 0) & (x < HUGE_VAL) ? finite : special;
}

// With the special cases of C's pow.
HWY_INLINE float PowerOfFloats(float x, float y) {
  const float base = std::abs(x);
  const auto magnitude = static_cast<float>(Exp2Less(y * Log2(base), 0));
  const float size = std::abs(y) < 0x1p24F ? std::abs(y) : 0;  // Larger ones are even too.
  const auto whole = static_cast<int32_t>(size);
  const bool is_whole = static_cast<float>(whole) == size;
  const uint32_t sign =
      std::bit_cast<uint32_t>(x) & (is_whole ? static_cast<uint32_t>(whole) << 31 : 0);
  const auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | sign);
  const bool is_one = (y == 0) | (x == 1) | ((base == 1) & (std::abs(y) == HUGE_VALF));
  return is_one ? 1 : (x < 0) & (base < HUGE_VALF) & !is_whole ? NAN : power;
}

template <Function kFunction>
struct Float32Math {
  static HWY_INLINE float Of(float a, float b, uint32_t& /*lost*/) {
    const float result = Rounded(a, b);
    return std::isnan(result) ? NAN : result;
  }

  static HWY_INLINE float Rounded(float a, float b) {
    using enum Function;
    using std::numbers::ln2;
    using std::numbers::log2e;
    const double x = a;
    if (kFunction == kExponential) return static_cast<float>(Exp2Less(x * log2e, 0));
    if (kFunction == kExpm1) return std::copysign(static_cast<float>(Exp2Less(x * log2e, 1)), a);
    if (kFunction == kLog) return static_cast<float>(Log2(x) * ln2);
    if (kFunction == kLog2) return static_cast<float>(Log2(x));
    if (kFunction == kLog10) return static_cast<float>(Log2(x) * (ln2 * std::numbers::log10e));
    if (kFunction == kLog1p) {
      const auto logarithm = static_cast<float>(Log2(1 + x) * ln2);
      return std::abs(a) < 0x1p-26F ? a : logarithm;
    }
    if (kFunction == kTanh) {
      const double grown = Exp2Less(x * (2 * log2e), 1);
      return std::copysign(static_cast<float>(grown / (grown + 2)), a);
    }
    if (kFunction == kPower) return PowerOfFloats(a, b);
    const auto hypotenuse = static_cast<float>(std::sqrt(x * x + double{b} * b));
    return (std::abs(a) == HUGE_VALF) | (std::abs(b) == HUGE_VALF) ? HUGE_VALF : hypotenuse;
  }
};

}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
