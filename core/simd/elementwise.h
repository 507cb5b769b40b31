// Kernels that compute each element of a tile from the same element of others.
#pragma once

#include <span>

#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::simd {

// Of operands a, b and c.
enum class Function : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kMinimum,  // NaN if either is.
  kMaximum,
  kNegate,
  kFloorDivide,  // As in NumPy, an integer divided by 0 is 0.
  kPower,        // For integers, b is not negative.
  kAsExponent,   // Of signed integers: a itself. A negative one counts as having wrapped.
  kAbs,          // The last function whose integer result can wrap.
  kSign,
  kRemainder,  // With the sign of b.
  // Of floats.
  kDivide,
  kSqrt,
  kMinimumNumber,  // NaN only if both are.
  kMaximumNumber,
  kCopySign,
  kFloor,
  kCeil,
  kTrunc,
  kRint,
  // Of integers. A count that is negative or too large shifts every bit out.
  kShiftLeft,
  kShiftRight,
  // Of integers, bit by bit, and of bools.
  kAnd,
  kOr,
  kXor,
  kNot,
  // These give bools.
  kEqual,
  kLess,
  kLessEqual,
  // Of any dtype: b where the bool a is true, and otherwise c.
  kSelect,
  // Of float64 alone.
  kWeigh,     // a * b, but +0 where a is zero, whatever b is.
  kExp,       // e^a, for a <= 0 or NaN.
  kExponent,  // The unbiased exponent field of a.
  kScale,     // a * 2^b, for an integer b of any size.
  // Of floats, as transcendental.h has them.
  kExponential,
  kExpm1,
  kLog,
  kLog1p,
  kLog2,
  kLog10,
  kSin,
  kCos,
  kTan,
  kArcsin,
  kArccos,
  kArctan,
  kTanh,
  kArctan2,
  kHypot,
};

// The dtype in which arithmetic on `dtype` is done: int32, int64, uint64, float32 or float64.
constexpr DType ComputedIn(DType dtype) {
  if (IsFloat(dtype)) return SizeOf(dtype) < 4 ? DType::kFloat32 : dtype;
  if (dtype == DType::kUint32) return DType::kInt64;
  return SizeOf(dtype) < 4 ? DType::kInt32 : dtype;
}

// `dtype` is that of the last operand: one that arithmetic is done in, or bool for logic. The
// result is false if an integer wrapped.
bool Apply(Function function, DType dtype, std::span<const Tile> operands, const StagedTile& out);

// Converts as NumPy's astype does, with the canonical NaN. The result is false if an integer dtype
// could not hold an element. Precondition: `from` is one that arithmetic is done in, and float64 if
// `to` is a 16-bit float; or `to` is ComputedIn(from), and `from` is an integer dtype; or `from`
// is an integer of 8 or 16 bits, and `to` float32 or float64.
bool Cast(const Tile& tile, DType from, DType to, const StagedTile& out);

}  // namespace tenfold::simd
