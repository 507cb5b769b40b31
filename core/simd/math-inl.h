// Vector arithmetic that several kernels share.
#if defined(TENFOLD_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_SIMD_MATH_INL_H
#undef TENFOLD_SIMD_MATH_INL_H
#else
#define TENFOLD_SIMD_MATH_INL_H
#endif

#include <array>
#include <numbers>
#include <type_traits>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

inline constexpr bool kHasFma = HWY_NATIVE_FMA != 0;

// Converts to the lane type of `d`, which is the same or wider.
template <class D, class V>
HWY_INLINE hn::Vec<D> Widen([[maybe_unused]] D d, V v) {
  if constexpr (std::is_same_v<hn::TFromD<D>, hn::TFromV<V>>) {
    return v;
  } else {
    return hn::PromoteTo(d, v);
  }
}

// Float lanes from float16 bit patterns.
template <class D, class V>
HWY_INLINE hn::Vec<D> FromFloat16(D d, V bits) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
#else
  // Without F16C, Highway 1.0.3 would turn infinities and NaN into finite numbers.
  const hn::RebindToSigned<D> d_int;
  const auto wide = hn::PromoteTo(d_int, bits);
  const auto magnitude = hn::ShiftLeft<13>(hn::And(wide, hn::Set(d_int, 0x7fff)));
  const auto finite = hn::BitCast(d_int, hn::Mul(hn::BitCast(d, magnitude), hn::Set(d, 0x1p112f)));
  const auto special = hn::IfThenElseZero(hn::Gt(magnitude, hn::Set(d_int, (0x7c00 << 13) - 1)),
                                          hn::Set(d_int, 0x7f800000));
  const auto sign = hn::ShiftLeft<31>(hn::ShiftRight<15>(wide));
  return hn::BitCast(d, hn::Or(hn::Or(finite, special), sign));
#endif
}

template <class D, class V>
HWY_INLINE hn::Vec<D> FromBfloat16(D d, V bits) {
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
}

// sum + term in the lanes of `mask`, which takes one instruction where masks have registers.
template <class M, class V>
HWY_INLINE V AddWhere(M mask, V sum, V term) {
  if constexpr (HWY_TARGET == HWY_AVX3) return hn::IfThenElse(mask, hn::Add(sum, term), sum);
  return hn::Add(sum, hn::IfThenElseZero(mask, term));
}

// Adds and subtracts on the multiplier, with the adder's very results. Where a processor has
// separate units, that doubles what a kernel made of additions can do in a cycle.
template <class D>
class SpareAdder {
 public:
  using V = hn::Vec<D>;

  SpareAdder() {
    const volatile hn::TFromD<D> one = 1;  // Or the compiler would drop the multiplication.
    one_ = hn::Set(D(), one);
  }
  HWY_INLINE V Add(V a, V b) const { return kHasFma ? hn::MulAdd(b, one_, a) : hn::Add(a, b); }
  HWY_INLINE V Sub(V a, V b) const { return kHasFma ? hn::NegMulAdd(b, one_, a) : hn::Sub(a, b); }

 private:
  V one_;
};

// Kahan's summation: sum + error stays within two roundings of the sum of the terms' magnitudes.
template <class V>
HWY_INLINE void AddCompensated(V& sum, V& error, V term) {
  const V corrected = hn::Add(term, error);
  const V next = hn::Add(sum, corrected);
  error = hn::Sub(corrected, hn::Sub(next, sum));
  sum = next;
}

// Knuth's TwoSum: adds `term` to `sum` and, unless that overflows, returns exactly what it lost.
template <class V>
HWY_INLINE V AddReturningError(V& sum, V term) {
  const V next = hn::Add(sum, term);
  const V taken = hn::Sub(next, sum);
  const V lost = hn::Add(hn::Sub(sum, hn::Sub(next, taken)), hn::Sub(term, taken));
  sum = next;
  return lost;
}

template <class V>
HWY_INLINE void CombineCompensated(V& sum, V& error, V other_sum, V other_error) {
  error = hn::Add(hn::Add(error, other_error), AddReturningError(sum, other_sum));
}

// Of the two doubles around `value` plus a trifle, the one whose last bit is set.
template <class D, class V>
HWY_INLINE V RoundToOdd(D d, V value, V trifle) {
  const hn::RebindToUnsigned<D> d_bits;
  const auto is_inward = hn::ShiftRight<63>(hn::BitCast(d_bits, hn::Xor(value, trifle)));
  const auto odd = hn::Or(hn::Sub(hn::BitCast(d_bits, value), is_inward), hn::Set(d_bits, 1));
  return hn::IfThenElse(hn::Eq(trifle, hn::Zero(d)), value, hn::BitCast(d, odd));
}

// a * b - product exactly, where `product` is a * b rounded and nothing is near overflow.
template <class D, class V>
HWY_INLINE V ProductError(D d, V a, V b, V product) {
  if constexpr (kHasFma) return hn::MulSub(a, b, product);
  // Dekker's method: the products of 26-bit halves are exact.
  const V splitter = hn::Set(d, 0x1p27 + 1);
  const V a_scaled = hn::Mul(a, splitter);
  const V b_scaled = hn::Mul(b, splitter);
  const V a_high = hn::Sub(a_scaled, hn::Sub(a_scaled, a));
  const V b_high = hn::Sub(b_scaled, hn::Sub(b_scaled, b));
  const V a_low = hn::Sub(a, a_high);
  const V b_low = hn::Sub(b, b_high);
  V error = hn::MulSub(a_high, b_high, product);
  error = hn::MulAdd(a_high, b_low, error);
  error = hn::MulAdd(a_low, b_high, error);
  return hn::MulAdd(a_low, b_low, error);
}

// e^(x + trifle) * 2^kScale, within about an ulp, as 2^k * e^r with |r| <= ln(2) / 2 and Taylor's
// series for e^r. Precondition: the result is a normal number.
template <int kScale, class D, class V>
HWY_INLINE V ScaledExp(D d, V x, V trifle) {
  using T = hn::TFromD<D>;
  constexpr bool kIsDouble = std::is_same_v<T, double>;
  constexpr int kMantissaBits = kIsDouble ? 52 : 23;
  constexpr size_t kDegree = kIsDouble ? 13 : 7;
  // The high part of ln(2) is short enough for its multiples to be exact.
  constexpr T kLn2High = kIsDouble ? 0x1.62e42feep-1 : 0x1.62e4p-1;
  constexpr T kLn2Low = kIsDouble ? 0x1.a39ef35793c76p-33 : 0x1.7f7d1cp-20;
  static constexpr auto kInverseFactorials = [] {
    std::array<T, kDegree + 1> terms{1};
    long double factorial = 1;
    for (size_t n = 1; n <= kDegree; ++n) terms[n] = static_cast<T>(1 / (factorial *= n));
    return terms;
  }();

  // Adding this rounds to an integer, and leaves it in the low bits.
  const V rounder = hn::Set(d, T{kIsDouble ? 0x1.8p52 : 0x1.8p23} + kScale);
  const V shifted = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<T>), rounder);
  const V k = hn::Sub(shifted, rounder);
  const V r = hn::Add(hn::NegMulAdd(k, hn::Set(d, kLn2High), x),
                      hn::NegMulAdd(k, hn::Set(d, kLn2Low), trifle));
  V series = hn::Set(d, kInverseFactorials[kDegree]);
  HWY_UNROLL(16)
  for (size_t n = 1; n <= kDegree; ++n) {
    series = hn::MulAdd(series, r, hn::Set(d, kInverseFactorials[kDegree - n]));
  }
  const hn::RebindToUnsigned<D> d_bits;
  const auto power = hn::ShiftLeft<kMantissaBits>(hn::BitCast(d_bits, shifted));
  return hn::BitCast(d, hn::Add(hn::BitCast(d_bits, series), power));
}

// e^x for x <= 8, in float64. Results stop falling just above the smallest normal number.
template <class D, class V>
HWY_INLINE V ExpUpToEight(D d, V x) {
  return ScaledExp<0>(d, hn::Max(x, hn::Set(d, -707)), hn::Zero(d));
}

}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
