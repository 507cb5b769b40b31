// Numbers that carry a bound on their own error, so that most results can be rounded correctly
// without long arithmetic. The true value lies within twice the radius, which leaves room for the
// roundings of the radius itself. A field that is not finite means that nothing is known.
//
// Nothing here branches, so that loops over these vectorize.
#pragma once

#include <algorithm>

#include "tenfold/core/numeric/pair.h"

namespace tenfold::ops {

// About 50 bits, which is nearly always enough for a float of up to 32.
struct Rough {
  static constexpr double kRounding = 0x1p-52;
  static constexpr double kUnderflow = 0x1p-1000;

  double value = 0;
  double radius = 0;

  static Rough Of(double value) { return {value, 0}; }
  [[nodiscard]] double reach() const { return std::abs(value) + radius; }
};

inline Rough operator-(Rough a) { return {-a.value, a.radius}; }

inline Rough operator+(Rough a, Rough b) {
  const double sum = a.value + b.value;
  return {sum, a.radius + b.radius + Rough::kRounding * std::abs(sum)};
}
inline Rough operator+(Rough a, double term) { return a + Rough::Of(term); }

inline Rough operator*(Rough a, Rough b) {
  const double product = a.value * b.value;
  const double underflow = (a.reach() != 0) & (b.reach() != 0) ? Rough::kUnderflow : 0;
  return {product, a.radius * (b.reach() + b.radius) + b.radius * std::abs(a.value) +
                       (Rough::kRounding * std::abs(product) + underflow)};
}

inline Rough operator/(Rough a, Rough b) {
  const double inverse = 1 / b.value;
  const double quotient = a.value * inverse;
  const double radius = (a.radius + std::abs(quotient) * b.radius) * std::abs(inverse) * 1.5 +
                        2 * Rough::kRounding * std::abs(quotient) +
                        (a.reach() != 0 ? Rough::kUnderflow : 0);
  const bool is_clear = (8 * b.radius < std::abs(b.value)) & (std::abs(b.value) < 0x1p1000);
  return {quotient, is_clear ? radius : kNan};
}

inline Rough Root(Rough a) {
  const double root = std::sqrt(a.value);
  const double radius = a.radius / root + Rough::kRounding * root;
  return {root, a.reach() == 0 ? 0 : 2 * a.radius < a.value ? radius : kNan};
}

// Unknown unless it is sure to be above 0.
inline Rough Positive(Rough a) { return {a.value, a.value > 2 * a.radius ? a.radius : kNan}; }

// About 100 bits. The radius comes from the errors that were really made, so it stays 0 while the
// arithmetic is exact, which settles most results that are zero or lie on a rounding boundary.
struct Fine {
  static constexpr double kRounding = 0x1p-100;
  // Any field below this, but 0, adds it to the radius. So no product of two fields underflows.
  static constexpr double kTiny = 0x1p-450;

  double value = 0;
  double low = 0;  // At most half an ulp of `value`.
  double radius = 0;

  static Fine Of(double high, double low = 0, double radius = 0) {
    const Pair sum = TwoSum(high, low);
    const auto is_tiny = [](double field) { return (field != 0) & (std::abs(field) < kTiny); };
    const bool any_tiny = is_tiny(sum.low != 0 ? sum.low : sum.high) | is_tiny(radius);
    return {sum.high, sum.low, any_tiny ? radius + kTiny : radius};
  }
};

inline Fine operator-(Fine a) { return {-a.value, -a.low, a.radius}; }

inline Fine operator+(Fine a, Fine b) {
  const Pair highs = TwoSum(a.value, b.value);
  const Pair lows = TwoSum(a.low, b.low);
  const Pair low = TwoSum(highs.low, lows.high);
  return Fine::Of(highs.high, low.high,
                  (a.radius + b.radius) + (std::abs(lows.low) + std::abs(low.low)));
}
inline Fine operator+(Fine a, double term) {
  const Pair high = TwoSum(a.value, term);
  const Pair low = TwoSum(high.low, a.low);
  return Fine::Of(high.high, low.high, a.radius + std::abs(low.low));
}

inline Fine operator*(Fine a, Fine b) {
  const Pair high = TwoProduct(a.value, b.value);
  const Pair left = TwoProduct(a.value, b.low);
  const Pair right = TwoProduct(a.low, b.value);
  const Pair low = TwoSum(high.low, left.high + right.high);
  // Unless one of the low parts is 0, their product is dropped and the sum above is rounded.
  const double dropped = (a.low != 0) & (b.low != 0) ? Fine::kRounding * std::abs(high.high) : 0;
  return Fine::Of(high.high, low.high,
                  a.radius * (std::abs(b.value) + 2 * b.radius) + b.radius * std::abs(a.value) +
                      (std::abs(left.low) + std::abs(right.low)) + (std::abs(low.low) + dropped));
}

inline Fine operator/(Fine a, Fine b) {
  const double quotient = a.value / b.value;
  const Pair rest = TwoSum(std::fma(-quotient, b.value, a.value), a.low);
  const double low = (rest.high - quotient * b.low) / b.value;
  const bool is_exact = (a.radius == 0) & (((b.low == 0) & (b.radius == 0)) | (a.value == 0)) &
                        (rest.low == 0) & (std::fma(low, b.value, -rest.high) == 0);
  const double radius = (a.radius + std::abs(quotient) * b.radius) * 1.5 / std::abs(b.value) +
                        (Fine::kRounding * std::abs(quotient) + Fine::kTiny);
  return Fine::Of(quotient, low,
                  !(8 * b.radius < std::abs(b.value)) ? kNan
                  : is_exact                          ? 0
                                                      : radius);
}

inline Fine Root(Fine a) {
  const double root = std::sqrt(a.value);
  const double rest = std::fma(-root, root, a.value) + a.low;
  const double inverse = a.value == 0 ? 0 : 1 / root;
  const double radius = a.radius * inverse + Fine::kRounding * root;
  const bool is_exact = (rest == 0) & (a.radius == 0);
  return Fine::Of(root, rest * inverse * 0.5,
                  is_exact                 ? 0
                  : 4 * a.radius < a.value ? radius
                                           : kNan);
}

inline Fine Positive(Fine a) { return {a.value, a.low, a.value > 4 * a.radius ? a.radius : kNan}; }

// The rest give a double that rounds to a result as the true value does, or kUnsettled.
inline constexpr double kUnsettled = std::numeric_limits<double>::infinity();

// For a float of up to 32 bits. The boundaries of the 16-bit floats are float32s of at most 12
// bits.
inline double SettleNarrow(Rough a, bool is_float32) {
  const double doubt = 2 * (a.radius + Rough::kRounding * std::abs(a.value));
  const auto below = std::bit_cast<uint32_t>(static_cast<float>(a.value - doubt));
  const auto above = std::bit_cast<uint32_t>(static_cast<float>(a.value + doubt));
  const bool is_far = (below == above) & (is_float32 | ((below & 0xfff) != 0));
  return (is_far | (a.radius == 0)) & (doubt < kUnsettled) ? a.value + 0.0 : kUnsettled;
}

inline double SettleNarrow(Fine a, bool is_float32) {
  const bool is_exact = (a.radius == 0) & (std::abs(a.low) < kUnsettled);
  const double near = SettleNarrow(Rough{a.value, a.radius + std::abs(a.low)}, is_float32);
  return is_exact ? ToOddDouble({a.value, a.low}) + 0.0 : near;
}

inline double SettleWide(Fine a) {
  const double doubt = a.radius == 0 ? 0 : 2 * a.radius + 0x1p-50 * std::abs(a.low);
  const bool is_far =
      (a.value + (a.low - doubt) == a.value) & (a.value + (a.low + doubt) == a.value);
  return is_far & (std::abs(a.value) < kUnsettled) ? a.value + 0.0 : kUnsettled;
}

inline double SettleInteger(Fine a) {
  const double nearest = (a.value + 0x1.8p52) - 0x1.8p52;
  const double doubt = std::abs(a.low) + 2 * a.radius;
  const bool is_far = (std::abs(a.value - nearest) + doubt < 0.499) | (doubt == 0);
  return is_far & (std::abs(a.value) < 0x1p51) ? nearest : kUnsettled;
}

}  // namespace tenfold::ops
