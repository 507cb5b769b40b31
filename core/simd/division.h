// The part of Apply that rounds to whole numbers: floor and its kin, and division with remainder.
#pragma once

#include "tenfold/core/simd/elementwise.h"

namespace tenfold::simd {

// The result is false if an integer wrapped.
bool ApplyDivision(Function function, DType dtype, const Tile& a, const Tile& b,
                   const StagedTile& out);

}  // namespace tenfold::simd
