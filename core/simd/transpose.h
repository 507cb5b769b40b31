// Kernels that rearrange elements of 1, 2, 4, 8 or 16 bytes, so that they fill the vector lanes.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// Writes column c of `source` as line c of `out`. The source's lines start a whole number of
// elements apart. They need no padding, but the bytes between them are readable.
void Transpose(const Tile& source, int64_t element_size, std::byte* out, int64_t out_pitch);

// Copies lines whose elements start every `step` bytes, a positive number of elements.
void CloseGaps(const Tile& source, int64_t step, int64_t element_size, std::byte* out,
               int64_t out_pitch);

}  // namespace tenfold::simd
