// Kernels for the differences of two rows of floats of one dtype: bfloat16, float32 or float64.
// A distance is |a - b|, rounded once to float64.
#pragma once

#include <optional>

#include "tenfold/core/plan/inspection.h"
#include "tenfold/core/simd/tile.h"

namespace tenfold::inspect {

struct RowPair {
  DType dtype;
  simd::Tile a;
  simd::Tile b;
};

struct Distances {
  double largest = 0;     // Not finite if any element is not.
  int64_t differing = 0;  // Beyond the tolerances. It means nothing unless all elements are finite.
};

Distances MeasureDistances(const RowPair& rows, const Tolerances& tolerances);

// The first position with that distance, or the last if there is none.
int64_t FindDistance(const RowPair& rows, double distance);

// What became of the pairs that were not two finite numbers.
struct Screening {
  int64_t dropped = 0;
  int64_t differing = 0;  // Of those. Two NaNs, equal infinities and two that are missing agree.
  // The position of the first NaN that the other side lacks, and of the first such infinity before.
  std::optional<int64_t> lone_nan;
  std::optional<int64_t> lone_infinity;
};

// Replaces the rows by copies with zeros for all such pairs, which last until the thread's next
// call. Either array of marks for missing elements may be null.
Screening Screen(RowPair& rows, const uint8_t* a_missing, const uint8_t* b_missing);

}  // namespace tenfold::inspect
