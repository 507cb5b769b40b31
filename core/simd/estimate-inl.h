// Vectors of numbers that carry a bound on their own error, so that most results can be rounded
// correctly without long arithmetic. The true value lies within the radius, give or take the
// radius's own roundings, for which Settle doubles it. A field that is not finite means that
// nothing is known.
#if defined(TENFOLD_SIMD_ESTIMATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_SIMD_ESTIMATE_INL_H
#undef TENFOLD_SIMD_ESTIMATE_INL_H
#else
#define TENFOLD_SIMD_ESTIMATE_INL_H
#endif

#include "tenfold/core/simd/math-inl.h"
#include "tenfold/core/simd/statistic.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE::estimate {

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;
using hn::Abs;
using hn::And;

HWY_INLINE V All(double value) { return hn::Set(D(), value); }
HWY_INLINE auto IsZero(V v) { return hn::Eq(v, hn::Zero(D())); }
template <class Mask>
HWY_INLINE V KnownIf(Mask is_known, V radius) {
  return hn::IfThenElse(is_known, radius, All(kUnsettled));
}
// From 1 / |v| to twice that, without a division. Precondition: |v| is normal, and below 2^1023.
HWY_INLINE V AboutInverse(V v) {
  const hn::RebindToSigned<D> d_bits;
  return hn::BitCast(
      D(), hn::BitCast(d_bits, All(0x1p1023)) - hn::BitCast(d_bits, And(v, All(HUGE_VAL))));
}
// dividend - a * b, exactly if that product is close to the dividend.
HWY_INLINE V Remainder(V dividend, V a, V b) {
  if constexpr (kHasFma) return hn::NegMulAdd(a, b, dividend);
  return (dividend - a * b) - ProductError(D(), a, b, a * b);
}

// About 50 bits, which is nearly always enough for a float of up to 32.
struct Rough {
  static constexpr double kRounding = 0x1p-52;
  static constexpr double kUnderflow = 0x1p-1000;

  static HWY_INLINE Rough Of(V value) { return {value, All(0)}; }
  [[nodiscard]] HWY_INLINE V reach() const { return Abs(value) + radius; }

  V value;
  V radius;
};

HWY_INLINE Rough operator+(const Rough& a, const Rough& b) {
  const V sum = a.value + b.value;
  return {sum, hn::MulAdd(All(Rough::kRounding), Abs(sum), a.radius + b.radius)};
}
HWY_INLINE Rough operator-(const Rough& a, const Rough& b) {
  return a + Rough{hn::Neg(b.value), b.radius};
}
HWY_INLINE Rough Plus(const Rough& a, V term) {
  const V sum = a.value + term;
  return {sum, hn::MulAdd(All(Rough::kRounding), Abs(sum), a.radius)};
}

HWY_INLINE Rough operator*(const Rough& a, const Rough& b) {
  const V product = a.value * b.value;
  const V underflow =
      hn::IfThenZeroElse(hn::Or(IsZero(a.reach()), IsZero(b.reach())), All(Rough::kUnderflow));
  const V own = hn::MulAdd(All(Rough::kRounding), Abs(product), underflow);
  return {product, hn::MulAdd(a.radius, b.reach(), hn::MulAdd(b.radius, Abs(a.value), own))};
}

HWY_INLINE Rough operator/(const Rough& a, const Rough& b) {
  const V inverse = All(1) / b.value;
  const V quotient = a.value * inverse;
  const V own = hn::MulAdd(All(2 * Rough::kRounding), Abs(quotient),
                           hn::IfThenZeroElse(IsZero(a.reach()), All(Rough::kUnderflow)));
  const V inherited = hn::MulAdd(Abs(quotient), b.radius, a.radius);
  const auto is_clear =
      And(hn::Lt(All(8) * b.radius, Abs(b.value)), hn::Lt(Abs(b.value), All(0x1p1000)));
  return {quotient, KnownIf(is_clear, hn::MulAdd(inherited, Abs(inverse) * All(1.25), own))};
}

HWY_INLINE Rough Root(const Rough& a) {
  const V root = hn::Sqrt(a.value);
  const V radius = hn::MulAdd(All(Rough::kRounding), root, a.radius * AboutInverse(root));
  return {root, hn::IfThenZeroElse(IsZero(a.reach()),
                                   KnownIf(hn::Lt(a.radius + a.radius, a.value), radius))};
}

// Unknown unless it is sure to be above 0.
HWY_INLINE Rough IfPositive(const Rough& a) {
  return {a.value, KnownIf(hn::Lt(a.radius + a.radius, a.value), a.radius)};
}

// About 100 bits. The radius comes from the errors that were really made, so it stays 0 while the
// arithmetic is exact, which settles most results that are zero or lie on a rounding boundary.
struct Fine {
  static constexpr double kRounding = 0x1p-100;
  static constexpr double kTiny = 0x1p-450;

  static HWY_INLINE Fine Of(V value) { return {value, All(0), All(0)}; }
  static HWY_INLINE Fine Of(V high, V low, V radius) {
    low = AddReturningError(high, low);
    return {high, low, radius};
  }
  [[nodiscard]] HWY_INLINE V reach() const { return Abs(value) + radius; }

  // For a factor: if a field is so small that its products might underflow, the radius covers that.
  [[nodiscard]] HWY_INLINE V SafeRadius() const {
    const V last = hn::IfThenElse(IsZero(low), value, low);
    const auto is_tiny = hn::AndNot(IsZero(last), hn::Lt(Abs(last), All(kTiny)));
    return hn::IfThenElse(hn::AndNot(is_tiny, IsZero(radius)), radius, radius + All(kTiny));
  }

  V value;
  V low;  // At most half an ulp of `value`.
  V radius;
};

HWY_INLINE Fine operator+(const Fine& a, const Fine& b) {
  V high = a.value;
  V low = a.low;
  const V lost = AddReturningError(low, b.low);
  const V more_lost = AddReturningError(low, AddReturningError(high, b.value));
  return Fine::Of(high, low, (a.radius + b.radius) + (Abs(lost) + Abs(more_lost)));
}
HWY_INLINE Fine operator-(const Fine& a, const Fine& b) {
  return a + Fine{hn::Neg(b.value), hn::Neg(b.low), b.radius};
}
// It leaves the low part as large as it comes, so a run of these ends with Fine::Of.
HWY_INLINE Fine Plus(Fine a, V term) {
  a.radius = a.radius + Abs(AddReturningError(a.low, AddReturningError(a.value, term)));
  return a;
}

HWY_INLINE Fine operator*(const Fine& a, const Fine& b) {
  const V high = a.value * b.value;
  const V left = a.value * b.low;
  const V right = a.low * b.value;
  V low = ProductError(D(), a.value, b.value, high);
  const V lost =
      Abs(AddReturningError(low, left + right)) + (Abs(ProductError(D(), a.value, b.low, left)) +
                                                   Abs(ProductError(D(), a.low, b.value, right)));
  // Unless one of the low parts is 0, their product is dropped and the sum above is rounded.
  const V dropped =
      hn::IfThenZeroElse(hn::Or(IsZero(a.low), IsZero(b.low)), All(Fine::kRounding) * Abs(high));
  const V b_radius = b.SafeRadius();
  return Fine::Of(high, low,
                  hn::MulAdd(a.SafeRadius(), Abs(b.value) + b_radius,
                             hn::MulAdd(b_radius, Abs(a.value), lost + dropped)));
}

HWY_INLINE Fine operator/(const Fine& a, const Fine& b) {
  const V quotient = a.value / b.value;
  V rest = Remainder(a.value, quotient, b.value);
  const V lost = AddReturningError(rest, a.low);
  const V low = hn::NegMulAdd(quotient, b.low, rest) / b.value;
  const V a_radius = a.SafeRadius();
  const V b_radius = b.SafeRadius();
  const V doubts = Abs(lost) + Abs(Remainder(rest, low, b.value)) + a_radius +
                   hn::IfThenZeroElse(IsZero(a.value), Abs(b.low) + b_radius);
  const V radius =
      hn::MulAdd(hn::MulAdd(Abs(quotient), b_radius, a_radius), All(1.25) * AboutInverse(b.value),
                 hn::MulAdd(All(Fine::kRounding), Abs(quotient), All(Fine::kTiny)));
  return Fine::Of(
      quotient, low,
      KnownIf(And(hn::Lt(All(8) * b_radius, Abs(b.value)), hn::Lt(Abs(b.value), All(0x1p1000))),
              hn::IfThenZeroElse(IsZero(doubts), radius)));
}

HWY_INLINE Fine Root(const Fine& a) {
  const V root = hn::Sqrt(a.value);
  const V rest = Remainder(a.value, root, root) + a.low;
  const V inverse = hn::IfThenZeroElse(IsZero(root), All(1) / root);
  const V a_radius = a.SafeRadius();
  const V radius = KnownIf(hn::Lt(All(4) * a_radius, a.value),
                           hn::MulAdd(a_radius, inverse, All(Fine::kRounding) * root));
  return Fine::Of(root, rest * inverse * All(0.5),
                  hn::IfThenZeroElse(And(IsZero(rest), IsZero(a_radius)), radius));
}

HWY_INLINE Fine IfPositive(const Fine& a) {
  return {a.value, a.low, KnownIf(hn::Lt(All(4) * a.radius, a.value), a.radius)};
}

// These give a double that rounds to the grid as the true value does, or kUnsettled.

HWY_INLINE V Settle(const Rough& a, Grid grid) {
  const V magnitude = Abs(a.value);
  const V step =
      hn::Max(And(a.value, All(HUGE_VAL)) * All(grid.relative_step), All(grid.least_step));
  const V rounder = step * All(0x1p52);
  const V gap = Abs(((magnitude + rounder) - rounder) - magnitude);
  const V doubt = a.radius + a.radius;
  // The steps halve below a power of two, and a result of zero has a sign.
  const auto is_far = And(hn::Lt(gap + doubt, step * All(0.5)),
                          hn::Lt(doubt, hn::Min(step * All(0.25), magnitude)));
  return KnownIf(And(hn::Or(is_far, IsZero(doubt)), hn::Lt(magnitude + magnitude, rounder)),
                 a.value + All(0));
}

HWY_INLINE V Settle(const Fine& a, Grid grid) {
  if (grid.is_float64()) {
    const V doubt = hn::IfThenZeroElse(IsZero(a.radius),
                                       hn::MulAdd(All(0x1p-50), Abs(a.low), a.radius + a.radius));
    return KnownIf(
        And(hn::Eq(a.value + (a.low - doubt), a.value), hn::Eq(a.value + (a.low + doubt), a.value)),
        a.value + All(0));
  }
  const auto is_exact = And(IsZero(a.radius), hn::IsFinite(a.low));
  return Settle(Rough{hn::IfThenElse(is_exact, RoundToOdd(D(), a.value, a.low), a.value),
                      hn::IfThenZeroElse(is_exact, a.radius + Abs(a.low))},
                grid);
}

}  // namespace tenfold::simd::HWY_NAMESPACE::estimate
HWY_AFTER_NAMESPACE();

#endif
