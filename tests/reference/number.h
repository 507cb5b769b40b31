// One element of any dtype, held exactly, and the formats it is read from and written to.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "tenfold/core/tensor/tensor.h"

namespace tenfold::reference {

// Holds every 64-bit integer and every double.
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 64);

inline constexpr Wide kNan = std::numeric_limits<Wide>::quiet_NaN();
inline constexpr Wide kInf = std::numeric_limits<Wide>::infinity();

struct Number {
  Number(Wide real = 0, Wide imag = 0) : real(real), imag(imag) {}

  [[nodiscard]] bool is_nan() const { return std::isnan(real) || std::isnan(imag); }
  bool operator==(const Number&) const = default;

  Wide real;
  Wide imag;
};

struct FloatFormat {
  int precision;     // Bits of the significand, the hidden one included.
  int max_exponent;  // Finite values are below 2^max_exponent.

  [[nodiscard]] int least_exponent() const { return 3 - max_exponent - precision; }
  // The spacing of the format at a finite `value`, were its exponent unbounded above.
  [[nodiscard]] Wide Ulp(Wide value) const;
  // To nearest even.
  [[nodiscard]] Wide Round(Wide value) const;
};

// Of a float dtype, or of a complex one's parts.
FloatFormat FormatOf(DType dtype);

// The least and greatest finite values.
Wide LowestOf(DType dtype);
Wide HighestOf(DType dtype);

Number Load(DType dtype, const std::byte* bytes);

// Rounds to a float dtype, and writes NaN as the positive quiet one. Precondition: an integer
// dtype can hold the number.
void Store(DType dtype, Number number, std::byte* bytes);

// The elements in row-major order.
std::vector<Number> NumbersOf(const TensorView& tensor);
Tensor TensorOf(DType dtype, const Dims& shape, std::span<const Number> numbers);

// Calls `visit(address)` with offset + dot(index, strides) for each index, in row-major order.
template <typename Visitor>
void ForEachAddress(const Dims& shape, const Dims& strides, int64_t offset, Visitor&& visit,
                    size_t axis = 0) {
  if (axis == 0 && ElementCount(shape) == 0) return;  // Its other extents may be huge.
  if (axis == shape.size()) {
    visit(offset);
    return;
  }
  for (int64_t i = 0; i < shape[axis]; ++i) {
    ForEachAddress(shape, strides, offset + i * strides[axis], visit, axis + 1);
  }
}

}  // namespace tenfold::reference
