// Numbers held as the unrounded sum of two doubles.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tenfold::ops {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Pair {
  double high = 0;
  double low = 0;
};

// Knuth's TwoSum: the rounded sum and, unless something overflows, exactly what rounding lost.
inline Pair TwoSum(double a, double b) {
  const double sum = a + b;
  const double taken = sum - a;
  return {sum, (a - (sum - taken)) + (b - taken)};
}

inline Pair TwoProduct(double a, double b) {
  const double product = a * b;
  return {product, std::fma(a, b, -product)};
}

// Both are good to about 2^-104 of their operands.
inline Pair operator+(Pair a, Pair b) {
  const Pair sum = TwoSum(a.high, b.high);
  return TwoSum(sum.high, sum.low + (a.low + b.low));
}
inline Pair operator*(Pair a, Pair b) {
  const Pair product = TwoProduct(a.high, b.high);
  return TwoSum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

// The sum as Real::ToOddDouble gives it.
inline double ToOddDouble(Pair pair) {
  const Pair sum = TwoSum(pair.high, pair.low);
  const auto bits = std::bit_cast<uint64_t>(sum.high);
  const uint64_t rounded_away = (bits ^ std::bit_cast<uint64_t>(sum.low)) >> 63;
  // The low part of a sum that is not finite is NaN.
  return std::abs(sum.low) > 0 ? std::bit_cast<double>((bits - rounded_away) | 1) : sum.high;
}

// The logarithm of the sum, with its relative accuracy kept near 1. It depends on the sum alone,
// not on how that is split.
inline double Log(Pair pair) {
  const Pair sum = TwoSum(pair.high, pair.low);
  return std::log(sum.high) + (sum.high > 0.5 && sum.high < 2 ? sum.low / sum.high : 0);
}

// These two give NaN in the rare case that they cannot tell. They have no branches, so that loops
// over them vectorize.

// A double that rounds to any float of up to 32 bits as sum / count does. Those floats' rounding
// boundaries have at most 25 bits, so a quotient that is further from every such number than its
// own error is safe, as is an exact one.
inline double NarrowQuotient(Pair sum, double count) {
  constexpr int64_t kLowBits = (int64_t{1} << 28) - 1;
  constexpr int64_t kMargin = 4;
  const double quotient = (sum.high + sum.low) / count;
  const int64_t low_bits = std::bit_cast<int64_t>(quotient) & kLowBits;
  const bool is_far = ((low_bits + kMargin) & kLowBits) > 2 * kMargin;
  const bool is_exact =
      (low_bits == 0) & (count < 0x1p28) & (sum.low == 0) & (quotient * count == sum.high);
  return (is_far | is_exact) ? quotient : kNan;
}

// sum / count rounded once to float64.
inline double WideQuotient(Pair sum, double count) {
  sum = TwoSum(sum.high, sum.low);
  const double quotient = sum.high / count;
  const Pair remainder = TwoSum(std::fma(-quotient, count, sum.high), sum.low);
  const double correction = remainder.high / count;
  const double doubt = correction * 0x1p-40;
  const bool is_far = quotient + (correction - doubt) == quotient + (correction + doubt);
  const bool is_exact = (remainder.low == 0) & (std::fma(correction, count, -remainder.high) == 0);
  const bool is_clear = (is_far | is_exact) & (std::abs(sum.high) >= 0x1p-900);
  const double corrected = is_clear ? quotient + correction : kNan;
  const double rounded = sum.low == 0 ? quotient : corrected;
  return count < 0x1p53 ? rounded : kNan;
}

}  // namespace tenfold::ops
