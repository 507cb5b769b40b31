// Stages a tile in a wider dtype, so that few kernels serve all dtypes.
#pragma once

#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::simd {

// Returns the tile itself if the dtypes are equal, and otherwise one in `buffer`. Converts 16-bit
// floats to float32, integers of up to 16 bits to int32 or float32, and any real dtype to float64.
Tile Convert(const Tile& tile, DType from, DType to, Buffer& buffer);

}  // namespace tenfold::simd
