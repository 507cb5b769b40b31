// The kernel that replaces a tile's missing elements, and counts the others.
#pragma once

#include <span>

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// Matches the elements for which (bits & keep) - first is at most `span`, in unsigned arithmetic of
// the element's width. Any range of values of any real dtype is one or two of these.
struct BitPattern {
  uint64_t keep;
  uint64_t first;
  uint64_t span;

  bool operator==(const BitPattern&) const = default;
};

struct MissingElements {
  std::span<const BitPattern> patterns;
  const Tile* mask = nullptr;  // A byte per element, nonzero if it is missing.
};

// Returns a tile in `buffer` with the bits of `filler` for each missing element, and writes how
// many of each group's elements are present.
Tile FillMissing(const Tile& tile, int64_t element_size, const MissingElements& missing,
                 uint64_t filler, Buffer& buffer, Buffer& scratch, int64_t* counts);

// Writes a bool for each element: whether any of the patterns matches it.
void MatchPatterns(const Tile& tile, int64_t element_size, std::span<const BitPattern> patterns,
                   const StagedTile& out);

}  // namespace tenfold::simd
