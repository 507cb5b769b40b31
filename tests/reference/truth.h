// The true value of each op over one group, in MPFR's arithmetic.
#pragma once

#include <cstdint>
// MPFR declares its functions on intmax_t only after <cstdint>.
#include <mpfr.h>

#include <optional>
#include <span>
#include <vector>

#include "tenfold/core/plan/op.h"
#include "tests/reference/number.h"

namespace tenfold::reference {

// Owns an MPFR number. What is not exact is held to so many bits that its error does not matter.
class Real {
 public:
  Real() : Real(0) {}
  explicit Real(Wide value, mpfr_prec_t precision = 256) {
    mpfr_init2(value_, precision);
    Set(value);
  }
  Real(Real&& other) noexcept : Real(0, MPFR_PREC_MIN) { mpfr_swap(value_, other.value_); }
  Real& operator=(Real&& other) noexcept {
    mpfr_swap(value_, other.value_);
    return *this;
  }
  ~Real() { mpfr_clear(value_); }

  void Set(Wide value);
  [[nodiscard]] mpfr_ptr get() { return value_; }
  [[nodiscard]] mpfr_srcptr get() const { return value_; }

 private:
  mpfr_t value_;
};

struct Truth {
  Real real;
  Real imag;
  // An integer product modulo 2^64, for when it has too many digits for `real`.
  std::optional<uint64_t> low_bits;
  // A complex product with an infinite or NaN factor, whose parts IEEE 754 leaves open.
  bool unspecified = false;
};

// A group's elements that are not missing.
struct Elements {
  std::vector<Number> values;
  std::vector<Number> second;   // One for each value, if there is a second input.
  std::vector<Number> weights;  // Likewise.
};

// Every op but those that pick an element.
Truth TrueValue(Op op, DType dtype, const Elements& group, double ddof);

// The position in `group` that an index op picks. Precondition: the group is not empty.
size_t PickedPosition(bool greatest, bool last, std::span<const Number> group);

// What plain min or max returns. Precondition: the group is not empty.
Number Extreme(bool greatest, std::span<const Number> group);

}  // namespace tenfold::reference
