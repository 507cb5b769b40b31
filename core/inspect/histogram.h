// A histogram that outliers do not collapse.
//
// Its even bins cover the bulk of the elements: from the 5th to the 95th percentile of a sample,
// and as far again on each side. The first and the last bin then reach out to the extremes. The
// sample is taken at fixed indices, so the edges do not depend on chunks or threads.
#pragma once

#include <optional>
#include <vector>

#include "tenfold/core/inspect/pieces.h"
#include "tenfold/core/plan/inspection.h"
#include "tenfold/core/simd/bins.h"

namespace tenfold::inspect {

class Sample {
 public:
  Sample(DType dtype, Dims shape);

  // Many threads may call it at once, with different pieces.
  void Take(const Piece& piece);

  // Nothing if there are too few finite elements in the sample, or most of them are equal.
  [[nodiscard]] std::optional<std::pair<double, double>> Bulk() const;

 private:
  [[nodiscard]] int64_t IndexOfDraw(int64_t draw) const;

  DType dtype_;
  Dims shape_;
  std::vector<double> draws_;  // NaN where there is none.
  int64_t stride_;
};

// Immutable.
class Binning {
 public:
  // Nothing if float64 cannot tell that many edges apart between the extremes.
  static std::optional<Binning> For(DType dtype, int bins, const Scalar& min, const Scalar& max,
                                    const Sample& sample);

  // With its edges, and counts of 0.
  [[nodiscard]] const ArrayStats::Histogram& empty() const { return empty_; }

  // The first or the last, if the bins do not reach so far.
  [[nodiscard]] size_t BinOfZero() const;

  // Adds a row of finite elements to the counts.
  void Count(const simd::Tile& row, std::span<int64_t> counts) const;

 private:
  Binning(DType dtype, std::vector<double> even_edges);

  simd::Binner binner_;
  ArrayStats::Histogram empty_;
};

}  // namespace tenfold::inspect
