// The part of Apply for exponentials, logarithms, powers and trigonometry. Each result is within
// 1 ulp, and has the same bits on every target. NaN is the positive quiet one.
#pragma once

#include "tenfold/core/simd/elementwise.h"

namespace tenfold::simd {

// Precondition: `dtype` is float32 or float64.
void ApplyTranscendental(Function function, DType dtype, const Tile& a, const Tile& b,
                         const StagedTile& out);

}  // namespace tenfold::simd
