// Numbers held as the unrounded sum of two doubles.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>

namespace tenfold::ops {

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
  if (sum.low == 0 || !std::isfinite(sum.high)) return sum.high;
  const uint64_t rounded_away = std::signbit(sum.low) != std::signbit(sum.high) ? 1 : 0;
  return std::bit_cast<double>((std::bit_cast<uint64_t>(sum.high) - rounded_away) | 1);
}

// A double that rounds to any float of up to 32 bits as sum / count does, or nothing in the rare
// case that plain division cannot tell. Those floats' rounding boundaries have at most 25 bits, so
// a quotient that is further from every such number than its own error is safe, as is an exact one.
inline std::optional<double> NarrowQuotient(Pair sum, double count) {
  constexpr uint64_t kLowBits = (uint64_t{1} << 28) - 1;
  constexpr uint64_t kMargin = 4;
  const double quotient = (sum.high + sum.low) / count;
  const auto bits = std::bit_cast<uint64_t>(quotient);
  if (((bits + kMargin) & kLowBits) > 2 * kMargin) return quotient;
  const bool is_exact =
      (bits & kLowBits) == 0 && count < 0x1p28 && sum.low == 0 && quotient * count == sum.high;
  return is_exact ? std::optional(quotient) : std::nullopt;
}

// sum / count rounded once to float64, or nothing in the rare case that this cannot tell.
inline std::optional<double> WideQuotient(Pair sum, double count) {
  sum = TwoSum(sum.high, sum.low);
  if (count >= 0x1p53 || !std::isfinite(sum.low)) return std::nullopt;
  const double quotient = sum.high / count;
  if (sum.low == 0) return quotient;
  if (std::abs(sum.high) < 0x1p-900) return std::nullopt;
  const Pair remainder = TwoSum(std::fma(-quotient, count, sum.high), sum.low);
  const double correction = remainder.high / count;
  const double doubt = correction * 0x1p-40;
  const bool is_clear = quotient + (correction - doubt) == quotient + (correction + doubt) ||
                        (remainder.low == 0 && std::fma(correction, count, -remainder.high) == 0);
  return is_clear ? std::optional(quotient + correction) : std::nullopt;
}

}  // namespace tenfold::ops
