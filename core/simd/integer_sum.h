// Kernels that sum the groups of an integer tile, or their squares, without overflow.
#pragma once

#include "tenfold/core/numeric/int128.h"
#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::simd {

// Adds each group's sum to its total, in two's complement.
void AddIntegerSums(DType dtype, const Tile& tile, Buffer& scratch, Uint128* totals);

// Adds each group's sum of squares to its total. Precondition: the dtype has at most 32 bits.
void AddIntegerSquares(DType dtype, const Tile& tile, Buffer& scratch, Uint128* totals);

}  // namespace tenfold::simd
