// The quick ways to reduce a tile of floats to a few terms per group, which add up to exactly its
// sum. What they learn from earlier tiles affects their speed, never the terms' total.
#pragma once

#include <optional>

#include "tenfold/core/aggregate/batch.h"

namespace tenfold::ops {

// In the workspace's summary. Where a group's sum is not finite, that is its only term but zeros.
struct Terms {
  Summary<double> fields;
  int count;
};

// For floats of like magnitude, of up to 32 bits. `skip_nan` is as in simd::TrySumDirectly.
std::optional<Terms> DirectTerms(DType dtype, const Tile& tile, bool skip_nan,
                                 Workspace& workspace);

// For any float32 tile, and for a float64 one unless its range is too wide or too near overflow.
std::optional<Terms> LevelTerms(DType dtype, const Tile& tile, Workspace& workspace);

// Lines become columns, and columns lines, so each group keeps its elements.
Tile Transposed(const Tile& doubles, Buffer& buffer);

}  // namespace tenfold::ops
