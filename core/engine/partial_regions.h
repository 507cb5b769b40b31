// The parts of a tensor that a partial result has counted. A plain value.
#pragma once

#include <cstdint>
#include <vector>

#include "tenfold/core/tensor/layout.h"

namespace tenfold {

struct Region {
  Dims origin;
  Dims shape;
};

// Disjoint, nonempty boxes of one shape. Two that together form a box are joined.
class RegionSet {
 public:
  static constexpr int64_t kMaxRegions = 4096;

  // Fails if `region` overlaps one in the set. Precondition: it lies inside the shape.
  absl::Status Add(Region region);

  [[nodiscard]] const std::vector<Region>& regions() const { return regions_; }
  [[nodiscard]] int64_t element_count() const { return element_count_; }

 private:
  std::vector<Region> regions_;
  int64_t element_count_ = 0;
};

}  // namespace tenfold
