// A reduction's result with the names and coordinates of its axes: shown, or saved with them.
#pragma once

#include <string>
#include <vector>

#include "client/cli/reduce/flags.h"

namespace tenfold::cli {

// The axes that the result has for its groups, with their coordinates.
absl::StatusOr<TensorInfo> AxesOfGroups(const Client& client, const Reduction& reduction,
                                        const CallOptions& options);

// A line for each axis that has a coordinate, such as "month: 1, 2, 3".
std::string CoordinatesText(const TensorInfo& axes);

// Computes it into the NetCDF file or Zarr store that the flags name, which is always on this
// machine.
absl::Status SaveLabelled(const ReduceFlags& flags, const Client& client,
                          const Reduction& reduction, const CallOptions& options);

}  // namespace tenfold::cli
