// Checks that the files of a join agree in the coordinates of the variable that is joined.
#pragma once

#include <map>

#include "tenfold/core/source/join_grid.h"

namespace tenfold::source {

struct JoinedVariable {
  JoinedFiles& files;
  const std::string& name;
  const InEachFile& variables;  // Every file has it.
  std::span<const JoinedDimension> dimensions;
  bool has_all_dimensions;  // Of those that the files are joined along.
  bool gains_axes;
};

// Gives the names of its auxiliary coordinates. `earlier` keeps the verdict on each, since
// variables share them.
absl::StatusOr<std::vector<std::string>> CheckCoordinates(
    const JoinedVariable& joined, std::map<std::string, absl::Status>& earlier);

}  // namespace tenfold::source
