// The kernel that sums e^(element - peak) over each group.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

inline constexpr int kExponentialsFields = 3;

// `peaks` has an entry per group, padded like a summary. Where it is finite and no element is NaN
// or more than 8 above it, the sum is field 0 plus field 1.
void SumExponentials(const Tile& tile, const float* peaks, const Summary<float>& sums);
void SumExponentials(const Tile& tile, const double* peaks, const Summary<double>& sums);

}  // namespace tenfold::simd
