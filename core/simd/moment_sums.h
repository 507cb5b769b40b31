// The kernel that sums, in one pass and without rounding, narrow floats and their squares; or two
// tiles of them, their squares and their products.
#pragma once

#include "tenfold/core/simd/float_sum.h"
#include "tenfold/core/simd/statistic.h"

namespace tenfold::simd {

inline constexpr int kMaxMomentFields = 13;

// Finite elements that are not all zeros.
struct RangedTile {
  Tile tile;
  BitRange range;
};

// The adjacent fields of a summary that add up to each Sum.
struct MomentFields {
  std::array<int, kSumCount> first{};
  std::array<int, kSumCount> count{};
};

// Gives kXX, and kYY and kXY if there is a `y`; with `centered`, kX and kY too. The dtype of both
// tiles is float32 or bfloat16. Gives nothing if their ranges are too wide.
std::optional<MomentFields> SumMoments(DType dtype, const RangedTile& x, const RangedTile* y,
                                       bool centered, const Summary<double>& sums);

}  // namespace tenfold::simd
