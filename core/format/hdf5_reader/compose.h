// Makes the metadata of a NetCDF-4 file, as hdf5_blueprint.h describes.
#pragma once

#include "tenfold/core/format/hdf5_blueprint.h"

namespace tenfold::format::hdf5 {

absl::StatusOr<std::string> Compose(const Blueprint& blueprint);

}  // namespace tenfold::format::hdf5
