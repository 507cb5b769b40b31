// Operands that are constant along each line, such as a number or a row's mean. Elementwise kernels
// take those as tiles that are shorter than the result, and read the same bytes over and over.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// What each line of such a tile holds. Kernels work in stretches of at most this much.
inline constexpr int64_t kRepeatedBytes = 512;

// How far an operand moves on for each column of the result: 0 or 1.
inline int64_t ColumnStep(const Tile& operand, const StagedTile& out) {
  return operand.length < out.tile.length ? 0 : 1;
}

// Fills each line of `out` with its own one of `values`, whose elements have `size` bytes.
void Repeat(const std::byte* values, int64_t size, const StagedTile& out);

}  // namespace tenfold::simd
