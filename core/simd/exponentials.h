// The kernel that sums e^(element - peak) over each group.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

inline constexpr int kExponentialsFields = 4;
inline constexpr int kExponentialsScale = 96;  // It keeps terms that are subnormal from vanishing.

// `peaks` has an entry per group, padded like a summary. Where it is finite and no element is NaN
// or above it, field 2 counts the elements that equal it. The others' sum, which would be lost
// beside theirs, is field 0 plus field 1, over 2^kExponentialsScale.
void SumExponentials(const Tile& tile, const float* peaks, const Summary<float>& sums);
void SumExponentials(const Tile& tile, const double* peaks, const Summary<double>& sums);

}  // namespace tenfold::simd
