// TIFF and BigTIFF files, with GeoTIFF's, OME's and ImageJ's metadata. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"

namespace tenfold::image {

// Reads the directory of every page, which the container keeps.
absl::StatusOr<format::SharedContainer> OpenTiff(format::StoredFile file);

}  // namespace tenfold::image
