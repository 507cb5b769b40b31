// The images of a FITS file, plain or compressed in tiles. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"
#include "tenfold/core/image/header_reader.h"

namespace tenfold::image {

// Reads the header of every HDU, which the container keeps.
absl::StatusOr<format::SharedContainer> OpenFits(format::StoredFile file,
                                                 const TakeMemory& take = {});

}  // namespace tenfold::image
