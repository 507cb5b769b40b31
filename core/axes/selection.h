// From a selector to the indices that it picks, by the rules of docs/coordinates.md. Thread-safe.
#pragma once

#include <string>
#include <vector>

#include "tenfold/core/plan/selector.h"
#include "tenfold/core/source/coordinate.h"

namespace tenfold::axes {

// The most that selecting or grouping takes for each value of a coordinate, while it runs.
inline constexpr int64_t kWorkingBytesPerValue = 64;

// At least one index.
struct Picked {
  source::IndexRange range;   // Its step is 1.
  std::vector<int64_t> list;  // In place of the range, if it is not empty.
  bool drops_axis = false;
};

// Without a coordinate, labels are positions as Python has them. The selector's `axis` may be a
// number, so `name` tells whether it is longitude.
absl::StatusOr<Picked> Pick(const Selector& selector, const std::string& name,
                            const source::Coordinate* coordinate, int64_t extent);

}  // namespace tenfold::axes
