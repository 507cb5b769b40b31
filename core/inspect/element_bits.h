// For loops over the bits of a row's elements, which the compiler vectorizes.
#pragma once

#include <array>
#include <type_traits>

#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::inspect {

// The bits of a float dtype's infinity. An element's magnitude has fewer if it is finite, and more
// if it is NaN.
constexpr int64_t InfinityBits(DType dtype) {
  if (dtype == DType::kFloat16) return 0x7C00;
  if (dtype == DType::kBfloat16) return 0x7F80;
  return dtype == DType::kFloat32 ? 0x7F800000 : int64_t{0x7FF} << 52;
}

// Calls `visit(T{})` with the signed integer type of a real dtype's size.
template <typename Visitor>
decltype(auto) VisitBits(DType dtype, const Visitor& visit) {
  if (SizeOf(dtype) == 1) return visit(int8_t{});
  if (SizeOf(dtype) == 2) return visit(int16_t{});
  if (SizeOf(dtype) == 4) return visit(int32_t{});
  return visit(int64_t{});
}

// Holds the length of a row. Counting in lanes as wide as the elements saves widening them.
template <typename Bits>
using TileCount = std::conditional_t<sizeof(Bits) == 1, int16_t, Bits>;

// All ones or all zeros. GCC would make branches of conditions, and then not vectorize.
template <typename Bits>
constexpr Bits MaskIf(bool condition) {
  return static_cast<Bits>(-static_cast<Bits>(condition));
}

// The marks of a row's missing elements, where null stands for none.
inline const uint8_t* MarksOrNone(const uint8_t* marks) {
  static constexpr std::array<uint8_t, simd::kMaxRowDepth> kNone = {};
  return marks != nullptr ? marks : kNone.data();
}

}  // namespace tenfold::inspect
