// Places files in the grid that the joined dimensions span. A cell is one band of each dimension,
// and cells are numbered in row-major order.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenfold/core/source/join_order.h"
#include "tenfold/core/source/joined_files.h"

namespace tenfold::source {

// A joined dimension that a variable has.
struct JoinedDimension {
  std::string name;            // Empty if the axis has none.
  std::optional<size_t> axis;  // In the files. Absent for a new dimension.
  std::vector<size_t> band_of_file;
  std::vector<Band> bands;
};

// Finds the bands of `dimension`, as seen from the variable `user`. `extents` has each file's.
// Unless the files are tiles, each is a band of its own.
absl::Status FindBands(JoinedFiles& files, const std::string& user, bool are_tiles,
                       std::span<const int64_t> extents, JoinedDimension& dimension);

// As OrderBands, for the one dimension of a join. If nothing but row numbers labels it, an
// auxiliary time tells whether files overlap. `likely` is as for TimesAlong.
absl::StatusOr<std::vector<CoordinateRun>> OrderRows(JoinedFiles& files, const std::string& user,
                                                     const JoinedDimension& dimension,
                                                     Overlap overlap,
                                                     std::vector<std::string> likely);

std::vector<size_t> CellOfEachFile(size_t file_count, std::span<const JoinedDimension> dimensions);

// Refuses a cell that no file fills, and one that several do unless `overlap` chooses.
absl::StatusOr<std::vector<size_t>> FileOfEachCell(std::span<const Part> parts,
                                                   std::span<const JoinedDimension> dimensions,
                                                   Overlap overlap);

}  // namespace tenfold::source
