// HDF5 files, and NetCDF-4, which is HDF5 with conventions. The HDF5 library only reads metadata
// and finds chunks; they are read and decoded outside its lock. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"

namespace tenfold::format {

// The container holds nothing open in the library.
absl::StatusOr<SharedContainer> OpenHdf5(StoredFile file);

}  // namespace tenfold::format
