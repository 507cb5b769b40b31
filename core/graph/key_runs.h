// Labels often come in runs, as an object's pixels do, and then one look-up serves a whole run.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "tenfold/core/simd/tile.h"

namespace tenfold::graph {

// A stretch of one line of a tile, as its runs of equal elements.
struct KeyRuns {
  static constexpr int64_t kMostElements = 1024;

  // Takes up to kMostElements, from `column` on. It has no branch that depends on them.
  template <typename T>
  KeyRuns(std::type_identity<T> /*element*/, const simd::Tile tile, int64_t line, int64_t column)
      : elements(std::min(kMostElements, tile.length - column)) {
    T before = ~tile.Cell<T>(line, column);
    int64_t run = -1;
    for (int64_t i = 0, end = elements; i < end; ++i) {
      const T key = tile.Cell<T>(line, column + i);
      run += key != before ? 1 : 0;
      keys[run] = before = key;
      run_of[i] = static_cast<int32_t>(run);
    }
    runs = run + 1;
  }

  int64_t elements;
  int64_t runs;
  std::array<int64_t, kMostElements> keys;    // For each run.
  std::array<int32_t, kMostElements> run_of;  // For each element.
};

}  // namespace tenfold::graph
