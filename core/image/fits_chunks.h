// The pixels of a tile-compressed FITS image. Thread-safe.
#pragma once

#include "tenfold/core/format/contiguous.h"
#include "tenfold/core/image/fits_table.h"

namespace tenfold::image {

// `image` gives the shape and the dtype, and whether the sign bit is flipped. `stored` is ZBITPIX's
// dtype.
absl::StatusOr<std::shared_ptr<const ChunkedArray>> OpenFitsTiles(const format::StoredFile& file,
                                                                  std::string_view name,
                                                                  const FitsHeader& header,
                                                                  TileTable table, DType stored,
                                                                  const format::Contiguous& image);

}  // namespace tenfold::image
