// The kernel that turns short rows into columns, which fill the vector lanes.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// Writes column c of `source` as line c of `out`, for elements of 1, 2, 4, 8 or 16 bytes. The
// source's lines need no padding, but the bytes between them are readable.
void Transpose(const Tile& source, int64_t element_size, std::byte* out, int64_t out_pitch);

}  // namespace tenfold::simd
