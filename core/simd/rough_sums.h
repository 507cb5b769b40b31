// Kernels that sum elements and their products in one quick pass, with a bound on what the
// roundings add up to. That nearly always decides a result of the elements' own precision.
#pragma once

#include <optional>

#include "tenfold/core/simd/statistic.h"
#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// By Sum, in the buffer. The kernels give nothing unless all of them are finite.
using RoughSums = std::array<Addends, kSumCount>;

// Of float32: kX and kXX; with `y`, also kY, kYY and kXY. Without it, `skip_nan` leaves NaNs out,
// and counts the other elements in kOne.
std::optional<RoughSums> SumNarrowRoughly(const Tile& x, const Tile* y, bool skip_nan,
                                          Buffer& buffer);

// Of float64: kX and kXX. `scale` is a guess at the largest sum of squares, which it corrects.
std::optional<RoughSums> SumWideRoughly(const Tile& x, double& scale, Buffer& buffer);

}  // namespace tenfold::simd
