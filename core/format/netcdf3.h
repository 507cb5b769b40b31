// NetCDF-3 files: classic, 64-bit offset and CDF-5. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"

namespace tenfold::format {

// Reads the header, which the container keeps.
absl::StatusOr<SharedContainer> OpenNetcdf3(StoredFile file);

}  // namespace tenfold::format
