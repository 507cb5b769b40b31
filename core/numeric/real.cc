#include "tenfold/core/numeric/real.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

namespace tenfold::ops {

Real::Real(bool negative, std::span<const uint64_t> limbs, int64_t exponent)
    : negative_(negative), exponent_(exponent) {
  while (!limbs.empty() && limbs.back() == 0) limbs = limbs.first(limbs.size() - 1);
  for (; !limbs.empty() && limbs.front() == 0; exponent_ += 64) limbs = limbs.subspan(1);
  limbs_.assign(limbs.begin(), limbs.end());
}

Real Real::OfInteger(Int128 value) {
  const Uint128 magnitude = value < 0 ? -static_cast<Uint128>(value) : value;
  return {value < 0, std::bit_cast<std::array<uint64_t, 2>>(magnitude), 0};
}

Real Real::OfDouble(double value) {
  int exponent = 0;
  const auto mantissa = static_cast<uint64_t>(std::frexp(std::abs(value), &exponent) * 0x1p53);
  return {value < 0, {&mantissa, 1}, exponent - 53};
}

Real Real::DividedBy(uint64_t a, uint64_t b) const {
  // Three limbs leave 64 significant bits after both divisions; the rest reach below the units.
  const int64_t extra = 3 + std::max<int64_t>(exponent_, 0) / 64;
  Real quotient = *this;
  quotient.limbs_.insert(quotient.limbs_.begin(), extra, 0);
  quotient.exponent_ -= 64 * extra;
  for (const uint64_t divisor : {a, b}) {
    if (divisor == 1) continue;
    uint64_t remainder = 0;
    for (auto limb = quotient.limbs_.rbegin(); limb != quotient.limbs_.rend(); ++limb) {
      const auto digit = static_cast<uint64_t>((Uint128{remainder} << 64 | *limb) / divisor);
      remainder = *limb - digit * divisor;
      *limb = digit;
    }
    quotient.cut_ |= remainder != 0;
  }
  while (!quotient.limbs_.empty() && quotient.limbs_.back() == 0) quotient.limbs_.pop_back();
  return quotient;
}

int64_t Real::Top() const {
  return exponent_ + 64 * std::ssize(limbs_) - std::countl_zero(limbs_.back());
}

uint64_t Real::BitsFrom(int64_t position) const {
  const auto limb = [&](int64_t i) { return i >= 0 && i < std::ssize(limbs_) ? limbs_[i] : 0; };
  const int64_t bit = position - exponent_;
  return static_cast<uint64_t>((Uint128{limb((bit >> 6) + 1)} << 64 | limb(bit >> 6)) >>
                               (bit & 63));
}

bool Real::AnyBitBelow(int64_t position) const {
  const auto lowest = std::ranges::find_if(limbs_, [](uint64_t limb) { return limb != 0; });
  return cut_ || exponent_ + 64 * (lowest - limbs_.begin()) + std::countr_zero(*lowest) < position;
}

bool Real::RoundsUpAt(int64_t position) const {
  const uint64_t bits = BitsFrom(position - 1);
  return (bits & 1) != 0 && ((bits & 2) != 0 || AnyBitBelow(position - 1));
}

double Real::Round(bool to_odd) const {
  if (limbs_.empty()) return 0;
  const int64_t last = std::max<int64_t>(Top() - 53, -1074);
  uint64_t mantissa = BitsFrom(last);
  if (to_odd) {
    mantissa |= AnyBitBelow(last) ? 1 : 0;
  } else {
    mantissa += RoundsUpAt(last) ? 1 : 0;
  }
  const double magnitude = std::scalbln(static_cast<double>(mantissa), last);
  return negative_ ? -magnitude : magnitude;
}

double Real::ToDouble() const { return Round(false); }
double Real::ToOddDouble() const { return Round(true); }

Int128 Real::ToInteger() const {
  if (limbs_.empty()) return 0;
  const uint64_t high = Top() > 126 ? uint64_t{1} << 62 : BitsFrom(64);
  const Int128 magnitude = (Int128{high} << 64) + BitsFrom(0) + (RoundsUpAt(0) ? 1 : 0);
  return negative_ ? -magnitude : magnitude;
}

double Real::Log() const {
  const double rounded = ToDouble();
  if (std::isfinite(rounded)) return std::log(rounded);
  // Scaling brings a number beyond float64's range into it.
  constexpr int kScale = 512;
  Real scaled = *this;
  scaled.exponent_ -= kScale;
  return std::log(scaled.ToDouble()) + kScale * std::numbers::ln2;
}

}  // namespace tenfold::ops
