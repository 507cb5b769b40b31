// The pixels of a series of TIFF pages, as an array. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"
#include "tenfold/core/image/tiff_series.h"

namespace tenfold::image {

struct TiffPixels {
  Array array;  // It has the series' axes.
  Dims chunks;  // Empty if it is stored in one piece.
};

// Tiles that were never written hold `fill`, if the dtype can, and else 0.
absl::StatusOr<TiffPixels> OpenTiffPixels(const format::StoredFile& file, std::string_view name,
                                          const std::shared_ptr<const TiffPages>& pages,
                                          const TiffSeries& series,
                                          const std::optional<Scalar>& fill);

}  // namespace tenfold::image
