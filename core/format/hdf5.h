// HDF5 files, and NetCDF-4, which is HDF5 with conventions. Thread-safe.
//
// The HDF5 library has one global lock, and a damaged file can make it crash or loop for ever. So
// it runs only in reader processes (hdf5_reader/), under limits of time and memory. A reader parses
// metadata and answers with a manifest (hdf5_manifest.h): a dataset's type, shape and attributes,
// or where a page of its chunks lies. It opens no file, but asks this process for the bytes that it
// needs (hdf5_file.h). Chunks are then read and decoded here, as Zarr's are (hdf5_array.h).
// The same processes compose the metadata of a file that is being saved (hdf5_blueprint.h).
#pragma once

#include "tenfold/core/format/container.h"

namespace tenfold::format {

// The container holds no reader between calls.
absl::StatusOr<SharedContainer> OpenHdf5(StoredFile file);

}  // namespace tenfold::format
