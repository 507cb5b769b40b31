// Kernels that multiply each group's elements, keeping the mantissa and exponent apart.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

inline constexpr int kProductFields = 3;

// For a float32 tile, in float64. The product is field 0 times 2 to the int64 whose bits are in
// field 1. Field 0 is zero, infinite or NaN if the product is, and otherwise within [1, 4).
void Multiply(const Tile& tile, const Summary<double>& products);

// For a float64 tile. Field 2 is to be added to a finite field 0, for twice the precision.
void MultiplyClosely(const Tile& tile, const Summary<double>& products);

}  // namespace tenfold::simd
