// A number of any precision on its way to being rounded, once, to a result.
#pragma once

#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "tenfold/core/numeric/int128.h"

namespace tenfold::ops {

// Always finite: a sign, and an integer times a power of two.
class Real {
 public:
  // `limbs` has the least significant first.
  Real(bool negative, std::span<const uint64_t> limbs, int64_t exponent);
  static Real OfInteger(Int128 value);
  static Real OfDouble(double value);

  // The quotient by `a` times `b`. It is cut off far enough down, and remembers whether anything
  // was cut, so that it rounds as the true quotient does. Precondition: this is no quotient.
  [[nodiscard]] Real DividedBy(uint64_t a, uint64_t b = 1) const;

  [[nodiscard]] double ToDouble() const;

  // Truncates, and sets the last bit if that lost anything. Rounding this to a float of at least
  // two bits fewer gives what rounding the number itself would.
  [[nodiscard]] double ToOddDouble() const;

  // Rounds to nearest even. A magnitude of 2^126 or more is reduced to that plus its low 64 bits.
  [[nodiscard]] Int128 ToInteger() const;

  [[nodiscard]] double Log() const;

 private:
  // Positions are powers of two: `top` is the least for which the magnitude is below 2^top.
  [[nodiscard]] int64_t Top() const;
  [[nodiscard]] uint64_t BitsFrom(int64_t position) const;
  [[nodiscard]] bool AnyBitBelow(int64_t position) const;
  [[nodiscard]] bool RoundsUpAt(int64_t position) const;
  [[nodiscard]] double Round(bool to_odd) const;

  bool negative_;
  bool cut_ = false;
  int64_t exponent_;
  absl::InlinedVector<uint64_t, 10> limbs_;  // No leading zeros, so none for zero.
};

}  // namespace tenfold::ops
