// Finds the bin of each element of a tile, by exact comparison with the edges.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::simd {

// An element's cell is its bin plus one. Cell 0 is for NaN and what lies below the bins, and the
// cell after the last bin's is for what lies above them. Immutable.
class Binner {
 public:
  // `dtype` is real and not bool. There are two edges or more, which do not fall.
  Binner(DType dtype, std::span<const double> edges);

  [[nodiscard]] int64_t working_size() const { return SizeOf(compared_as_); }

  // A tile of int32 cells in `buffer`.
  Tile Cells(const Tile& tile, Buffer& scratch, Buffer& buffer) const;

  // For bins that are about equal: (x - low) * scale is within `margin` of i at threshold i.
  struct Line {
    double low = 0;
    double scale = 0;
    double margin = 1;
  };

 private:
  template <typename T>
  void SetThresholds(std::span<const double> edges);

  DType dtype_;
  DType compared_as_ = DType::kFloat64;
  // The least value in each cell after the first, as far as the type has one.
  std::variant<std::vector<float>, std::vector<double>, std::vector<int64_t>, std::vector<uint64_t>>
      thresholds_;
  Line line_;
};

}  // namespace tenfold::simd
