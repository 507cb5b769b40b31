#include "tenfold/core/numeric/real.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "tenfold/core/numeric/pair.h"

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

void Real::Trim() {
  while (!limbs_.empty() && limbs_.back() == 0) limbs_.pop_back();
}

Real Real::TimesTwoTo(int64_t exponent) const {
  Real scaled = *this;
  scaled.exponent_ += exponent;
  return scaled;
}

Real Real::Magnitude() const {
  Real magnitude = *this;
  magnitude.negative_ = false;
  return magnitude;
}

Real Real::Sum(const Real& a, const Real& b, bool b_is_negative) {
  if (b.limbs_.empty()) return a;
  Real sum;
  if (a.limbs_.empty()) {
    sum = b;
    sum.negative_ = b_is_negative;
    return sum;
  }
  sum.exponent_ = std::min(a.exponent_, b.exponent_);
  sum.limbs_.resize((std::max(a.Top(), b.Top()) - sum.exponent_) / 64 + 1);
  const bool subtracts = a.negative_ != b_is_negative;
  Int128 carry = 0;
  int64_t position = sum.exponent_;
  for (uint64_t& limb : sum.limbs_) {
    const Int128 term = b.BitsFrom(position);
    carry += a.BitsFrom(position) + (subtracts ? -term : term);
    limb = static_cast<uint64_t>(carry);
    carry >>= 64;
    position += 64;
  }
  sum.negative_ = a.negative_ != (carry < 0);
  if (carry < 0) {
    bool carries = true;
    for (uint64_t& limb : sum.limbs_) {
      limb = ~limb + (carries ? 1 : 0);
      carries &= limb == 0;
    }
  }
  sum.Trim();
  return sum;
}

Real operator*(const Real& a, const Real& b) {
  Real product;
  product.negative_ = a.negative_ != b.negative_;
  product.exponent_ = a.exponent_ + b.exponent_;
  product.limbs_.resize(a.limbs_.size() + b.limbs_.size());
  const std::span<uint64_t> limbs(product.limbs_.data(), product.limbs_.size());
  for (size_t i = 0; i < a.limbs_.size(); ++i) {
    Uint128 carry = 0;
    size_t place = i;
    for (const uint64_t limb : b.limbs_) {
      carry += Uint128{a.limbs_[i]} * limb + limbs[place];
      limbs[place++] = static_cast<uint64_t>(carry);
      carry >>= 64;
    }
    limbs[place] = static_cast<uint64_t>(carry);
  }
  product.Trim();
  return product;
}

Real Real::RoundedAt(int64_t position) const {
  if (limbs_.empty() || position <= exponent_) return *this;
  Real kept;
  kept.negative_ = negative_;
  kept.exponent_ = position;
  for (int64_t at = position; at < Top(); at += 64) kept.limbs_.push_back(BitsFrom(at));
  return RoundsUpAt(position) ? kept + OfInteger(sign()).TimesTwoTo(position) : kept;
}

double Real::Leading() const {
  return static_cast<double>(BitsFrom(Top() - 64)) * (negative_ ? -0x1p-64 : 0x1p-64);
}

// Finds the greatest integer whose power, times the divisor, does not exceed the scaled dividend.
// Each of Newton's steps is worked out in float64 from an exact residual, and gains some 50 bits.
Real Real::Solve(const Real& dividend, const Real& divisor, int power, bool to_units) {
  if (dividend.limbs_.empty()) return {};
  int64_t unit = (dividend.Top() - divisor.Top()) / power - 60;
  if (to_units) unit = std::min<int64_t>(unit, -2);
  const Real target = dividend.Magnitude().TimesTwoTo(-unit * power);
  const Real factor = divisor.Magnitude();
  const int64_t gap = target.Top() - factor.Top();
  const double ratio = target.Leading() / factor.Leading();
  Real guess = power == 1
                   ? OfDouble(ratio).TimesTwoTo(gap)
                   : OfDouble(std::sqrt(gap % 2 == 0 ? ratio : 2 * ratio)).TimesTwoTo(gap / 2);
  while (true) {
    const Real slope = power == 1 ? factor : factor * guess.TimesTwoTo(1);
    const Real residual = target - slope * guess.TimesTwoTo(1 - power);
    guess.cut_ = residual.sign() != 0;
    if (!guess.cut_) break;
    const int64_t scale = residual.Top() - slope.Top();
    const double step =
        std::scalbln(residual.Leading() / slope.Leading(), std::clamp<int64_t>(scale, -60, 60));
    if (step > 0 && step < 2) {
      const Real next_residual = power == 1 ? residual - slope : residual - slope - factor;
      if (next_residual.sign() < 0) break;
    }
    guess.cut_ = false;
    guess = guess + OfDouble(step > 0 && step < 2 ? 1 : std::floor(step))
                        .TimesTwoTo(std::max<int64_t>(scale - 60, 0));
  }
  guess.negative_ = dividend.negative_ != divisor.negative_;
  guess.exponent_ += unit;
  return guess;
}

Real Real::Quotient(const Real& dividend, const Real& divisor, bool to_units) {
  return Solve(dividend, divisor, 1, to_units);
}

Real Real::RootOfQuotient(const Real& dividend, const Real& divisor, bool to_units) {
  return Solve(dividend, divisor, 2, to_units);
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
  if (rounded > 0.5 && rounded < 2)
    return ops::Log({rounded, (*this - OfDouble(rounded)).ToDouble()});
  if (std::isfinite(rounded)) return std::log(rounded);
  // Scaling brings a number beyond float64's range into it.
  constexpr int kScale = 512;
  return std::log(TimesTwoTo(-kScale).ToDouble()) + kScale * std::numbers::ln2;
}

}  // namespace tenfold::ops
