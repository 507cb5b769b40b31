// The kernel that sums float32 elements by label, where labels change too often to sum runs of
// them.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// Side by side, so that an element is one 16-byte update.
using SumAndCount = double __attribute__((vector_size(16)));

// Adds each element to entry g * (labels + 1) + code of `table`, where g is its line. One whose
// int32 code is no label goes to the line's last entry. With `skip_nan`, NaNs are left out. Returns
// whether every addition was exact; if not, the table is spoilt.
bool TrySumByLabel(const Tile& rows, const Tile& codes, int64_t labels, bool skip_nan,
                   SumAndCount* table);

}  // namespace tenfold::simd
