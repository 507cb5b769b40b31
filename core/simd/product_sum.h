// Kernels that sum, without rounding, the products of two float tiles of one shape.
#pragma once

#include "tenfold/core/simd/float_sum.h"

namespace tenfold::simd {

// A tile of float32 or float64.
struct FloatTile {
  Tile tile;
  bool is_wide = false;

  [[nodiscard]] DType dtype() const { return is_wide ? DType::kFloat64 : DType::kFloat32; }
};

// Of bfloat16, float32 or float64.
BitRange RangeOf(DType dtype, const Tile& tile);

inline constexpr int kMaxProductLevels = 3;

// Cuts each rounded product on `levels`, into the first fields. If `b` is wide, it cuts what that
// rounding lost on `error_levels`, which are as many, into the next fields. Returns the number of
// fields. Preconditions: `a` is wide only if `b` is; no product overflows or has subnormal bits.
int SumProducts(const FloatTile& a, const FloatTile& b, Levels levels, Levels error_levels,
                const Summary<double>& sums);

// Writes the rounded products, and if `b` is wide what they lost. The preconditions are the same.
void Multiply(const FloatTile& a, const FloatTile& b, const StagedTile& products,
              const StagedTile& errors);

}  // namespace tenfold::simd
