// Kernels that move a window down the columns of a tile, a line at a time. The tiles' lengths are
// multiples of kSlidingLanes.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

inline constexpr int64_t kSlidingLanes = 16;

struct Magnitudes {
  double greatest = 0;  // Apart from NaN.
  double least = 0;     // Apart from zeros. It is 0 if there is nothing else.
  bool has_nan = false;
};

// Of float64 if `is_wide`, and otherwise of float32.
Magnitudes MagnitudesOf(const Tile& tile, bool is_wide);

// The running sums behind a statistic of float32 or float64. Each element is cut in two at a fixed
// grid, and each slice has a sum of its own. The caller chooses the grid so that those never round.
struct SlidingSums {
  enum class Statistic : uint8_t { kSum, kMean, kVariance, kDeviation };
  // The lines of `state`.
  enum Field : uint8_t { kHigh, kLow, kCount, kSquaresHigh, kSquaresLow, kLast, kRun, kFields };

  Tile values;
  int64_t width = 0;
  Statistic statistic = Statistic::kSum;
  bool is_wide = false;
  bool is_split = true;      // Float32 of a modest range needs no second slice.
  bool has_gaps = false;     // There are NaNs, which take no part.
  bool gaps_spread = false;  // A window that has one gives NaN.
  // Adding and then subtracting one of these rounds an element, or its square, to the grid.
  double rounder = 0;
  double square_rounder = 0;
  double ddof = 0;          // A whole number.
  double doubt = 0;         // Bounds the error of a sum of squared deviations.
  double* state = nullptr;  // A line as long as the tile's for each field. They start as zeros.
};

// Moves the window so that it ends before line `end`, then before the next, and so on for `rows`
// windows. Unless `out` is null, it gets a dense line for each, in the dtype of the values. A
// variance whose rounding is in doubt is infinite there, and the result is then false.
bool Slide(const SlidingSums& sums, int64_t end, int64_t rows, std::byte* out);

// `sorted` has `depth` lines of kVectorBytes, whose columns are keys in rising order, and then a
// line of the greatest key. Takes a key out of each column, and puts another in its place.
void ReplaceSorted(int64_t key_size, std::byte* sorted, int64_t depth, const std::byte* leaving,
                   const std::byte* entering);

}  // namespace tenfold::simd
