// Kernels that sum each group's deviations from a given centre, and their squares.
//
// `centers` has an entry per group, padded like a summary. With `skip_nan`, NaNs add nothing.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

inline constexpr int kMomentsFields = 4;

// For a float32 tile, in float64: the deviations' sum in field 0, and their squares' in field 1.
// With `skip_nan`, field 2 has the number of elements that were not skipped.
void SumDeviations(const Tile& tile, const double* centers, bool skip_nan,
                   const Summary<double>& sums);

// For a float64 tile: as SumDeviations, but field 1 has the largest magnitude among the elements
// themselves, or NaN.
void SurveyDeviations(const Tile& tile, const double* centers, bool skip_nan,
                      const Summary<double>& sums);

// For a float64 tile, within two roundings at any depth: the deviations' sum is field 0 plus field
// 2, and their squares' is field 1 plus field 3.
void SumDeviationsClosely(const Tile& tile, const double* centers, bool skip_nan,
                          const Summary<double>& sums);

}  // namespace tenfold::simd
