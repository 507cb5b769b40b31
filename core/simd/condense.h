// The kernel that gets a few terms of any magnitudes ready for rounding, without their exact sum.
#pragma once

#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::simd {

// For a float32 or float64 tile of columns. Field 0 plus field 1 lies on the same side of every
// number of up to 90 bits as the group's sum does, so sums and means round alike from either. A sum
// with terms that are not finite is field 0 alone. Field 1 is NaN for a group that overflows or
// cancels too deeply; the result is whether there is none.
bool Condense(DType dtype, const Tile& tile, const Summary<double>& pairs);

}  // namespace tenfold::simd
