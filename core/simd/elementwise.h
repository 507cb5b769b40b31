// Kernels that compute each element from the same element of their operands, in float64.
#pragma once

#include <array>

#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::simd {

inline constexpr int64_t kDoublesPerVector = kVectorBytes / sizeof(double);

// Of operands a, b and c.
enum class Function : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kWeigh,     // a * b, but +0 where a is zero, whatever b is.
  kEqual,     // 1 or 0.
  kLess,      // 1 or 0.
  kSelect,    // c where a is zero, and otherwise b.
  kExp,       // e^a, for a <= 0 or NaN.
  kExponent,  // The unbiased exponent field of a.
  kScale,     // a * 2^b, for an integer b of any size.
};

// Aligned to a vector, and padded to a whole one.
struct Operand {
  const double* values = nullptr;
  bool uniform = false;  // There is one vector, of equal lanes, and it stands for all the others.
};

// `out` is aligned and padded too. Operands that the function does not use must still be readable.
void Apply(Function function, const std::array<Operand, 3>& operands, int64_t count, double* out);

// Rounds to a float dtype, with the canonical NaN, or to bool. `out` needs no padding or alignment.
void Narrow(Operand operand, int64_t count, DType dtype, std::byte* out);

}  // namespace tenfold::simd
