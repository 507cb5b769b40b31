// TIFF and BigTIFF files, with GeoTIFF's, OME's and ImageJ's metadata. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"
#include "tenfold/core/image/header_reader.h"

namespace tenfold::image {

// Reads the directory of every page, which the container keeps.
absl::StatusOr<format::SharedContainer> OpenTiff(format::StoredFile file,
                                                 const TakeMemory& take = {});

}  // namespace tenfold::image
