// How a block is cut into tiles. It depends on shapes, strides and the spec alone, never on the
// data, its source or the threads, so the order of operations is the same on every run.
//
// A block is a matrix of groups by positions within a group. Each side numbers its axes in the
// order they lie in memory, and walks turn those numbers into addresses, places and indices.
#pragma once

#include "tenfold/core/engine/program.h"

namespace tenfold::engine {

inline constexpr int64_t kLoneLineBytes = 16 << 10;   // The longest line across columns.
inline constexpr int64_t kFoldedLineBytes = 1 << 10;  // The most that folding widens a line to.

// Cuts the numbers below `total` at each multiple of `period`, and between those every `step`.
struct Cuts {
  int64_t total = 0;
  int64_t period = 1;
  int64_t step = 1;

  [[nodiscard]] int64_t count() const { return total / period * simd::CeilDiv(period, step); }
  [[nodiscard]] Range At(int64_t piece) const {
    const int64_t per_period = simd::CeilDiv(period, step);
    const int64_t skipped = piece % per_period * step;
    return {piece / per_period * period + skipped, std::min(step, period - skipped)};
  }
};

// An element lies at groups.At(group) + positions.At(position), counted in elements.
struct Addressing {
  Walk groups;
  Walk positions;
};

struct Tiling {
  Addressing values;
  Addressing mask;
  Walk places;   // From a group to its place in the result.
  Walk indices;  // From a position to its row-major index within the whole group.

  Cuts groups;
  Cuts positions;
  bool by_rows = false;
  // Columns too few to fill the vectors are widened by putting this many lines side by side.
  int64_t fold = 1;
};

// `mask`, which may be null, has the shape of `values`. The block starts at `origin` of the plan's
// tensor.
Tiling MakeTiling(const Program& program, const Layout& values, const Layout* mask,
                  const Dims& origin);

}  // namespace tenfold::engine
