// Kernels that find each group's least and greatest element.
//
// They compare keys: signed integers of the element's width, in the elements' order. Among floats
// -0 comes before +0, and NaNs lie beyond the infinities, on the side of their sign.
#pragma once

#include <limits>

#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::simd {

// Turns an element's bits into its key, and back.
template <typename Key>
constexpr Key ToggleKey(DTypeKind kind, Key bits) {
  if (kind == DTypeKind::kSigned) return bits;
  if (kind != DTypeKind::kFloat) return bits ^ std::numeric_limits<Key>::min();
  return bits < 0 ? bits ^ std::numeric_limits<Key>::max() : bits;
}

inline constexpr int kExtremesFields = 4;
inline constexpr int kNumbersField = 3;

// Leaves the least keys in field 0 and the greatest in field 1. `Key` has the elements' width. With
// `truth`, the keys are instead the least possible for zeros and for nothing else.
template <typename Key>
void FindExtremes(DTypeKind kind, bool truth, const Tile& tile, const Summary<Key>& keys);

// For float32 and float64: as FindExtremes with the bits of `filler` in place of each NaN. It also
// counts the other elements, in kNumbersField.
void FindExtremesOfNumbers(const Tile& tile, int32_t filler, const Summary<int32_t>& keys);
void FindExtremesOfNumbers(const Tile& tile, int64_t filler, const Summary<int64_t>& keys);

}  // namespace tenfold::simd
