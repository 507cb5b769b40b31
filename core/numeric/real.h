// A number of any precision on its way to being rounded, once, to a result. A plain value.
#pragma once

#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "tenfold/core/numeric/int128.h"

namespace tenfold::ops {

// Always finite: a sign, and an integer times a power of two.
class Real {
 public:
  Real() = default;
  // `limbs` has the least significant first.
  Real(bool negative, std::span<const uint64_t> limbs, int64_t exponent);
  static Real OfInteger(Int128 value);
  static Real OfDouble(double value);

  // A quotient and its square root are cut off far enough down, and remember whether anything was
  // cut, so that they round as the true value does: to a float, or with `to_units` to an integer
  // too. They are fit for nothing but rounding. Precondition: the divisor is not zero.
  static Real Quotient(const Real& dividend, const Real& divisor, bool to_units);
  // The root is that of the quotient's magnitude, and has the quotient's sign.
  static Real RootOfQuotient(const Real& dividend, const Real& divisor, bool to_units);

  // These are exact.
  friend Real operator+(const Real& a, const Real& b) { return Sum(a, b, b.negative_); }
  friend Real operator-(const Real& a, const Real& b) { return Sum(a, b, !b.negative_); }
  friend Real operator*(const Real& a, const Real& b);
  [[nodiscard]] Real TimesTwoTo(int64_t exponent) const;
  [[nodiscard]] Real Magnitude() const;

  // The nearest multiple of 2^position.
  [[nodiscard]] Real RoundedAt(int64_t position) const;

  [[nodiscard]] int sign() const { return limbs_.empty() ? 0 : negative_ ? -1 : 1; }
  // The least power of two that the magnitude is below. Precondition: this is not zero.
  [[nodiscard]] int64_t Top() const;
  // The magnitude's bits from that of 2^position up.
  [[nodiscard]] uint64_t BitsFrom(int64_t position) const;

  [[nodiscard]] double ToDouble() const;

  // Truncates, and sets the last bit if that lost anything. Rounding this to a float of at least
  // two bits fewer gives what rounding the number itself would.
  [[nodiscard]] double ToOddDouble() const;

  // Rounds to nearest even. A magnitude of 2^126 or more is reduced to that plus its low 64 bits.
  [[nodiscard]] Int128 ToInteger() const;

  // Keeps its relative accuracy near 1.
  [[nodiscard]] double Log() const;

 private:
  static Real Sum(const Real& a, const Real& b, bool b_is_negative);
  static Real Solve(const Real& dividend, const Real& divisor, int power, bool to_units);
  void Trim();
  // The value over 2^Top(), nearly.
  [[nodiscard]] double Leading() const;
  [[nodiscard]] bool AnyBitBelow(int64_t position) const;
  [[nodiscard]] bool RoundsUpAt(int64_t position) const;
  [[nodiscard]] double Round(bool to_odd) const;

  bool negative_ = false;
  bool cut_ = false;
  int64_t exponent_ = 0;
  absl::InlinedVector<uint64_t, 10> limbs_;  // No leading zeros, so none for zero.
};

}  // namespace tenfold::ops
