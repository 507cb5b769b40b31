// How the files of a join make one array: all that checking them found out, without the files. With
// it, a later call opens only those that it reads. Immutable and thread-safe.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenfold/core/source/coordinate.h"
#include "tenfold/core/source/parts.h"

namespace tenfold::source {

struct JoinPlan {
  // A longer coordinate would crowd other plans out of their cache, so it is read again if needed.
  static constexpr int64_t kMaxCoordinateBytes = 512 << 10;

  // A joined dimension that the array has. Its runs are of bands, numbered from 0.
  struct Axis {
    size_t position = 0;
    size_t band_count = 0;
    std::vector<CoordinateRun> runs;
  };
  // The file at one band of each of those axes.
  struct Cell {
    size_t given = 0;  // As in Part.
    std::string matched_path;
    Version version;  // As CellVersion gave it.
    TimeShift shift;  // Into the joined array's units.
  };

  // The cells that hold any of `wanted`, in order. An axis that it leaves out is wanted whole.
  [[nodiscard]] std::vector<size_t> CellsFor(std::span<const AxisRange> wanted) const;

  // Gives a cell's array the joined array's rank, dtype and units.
  [[nodiscard]] absl::StatusOr<Array> Fit(Array array, size_t cell) const;

  // The joined array, of the fitted arrays of the cells `present`, which are in order. Reading any
  // other part of it is an error.
  [[nodiscard]] absl::StatusOr<Array> Assemble(std::span<const size_t> present,
                                               std::span<const Array> arrays) const;

  // The description of the joined array, with `array` for its elements.
  [[nodiscard]] OpenedArray Describe(Array array) const;

  // The position of each of `axes`.
  [[nodiscard]] std::vector<size_t> JoinedAxes() const;

  [[nodiscard]] int64_t held_bytes() const;

  std::string name;
  std::optional<bool> decode;  // How the cells are opened.
  std::vector<Axis> axes;
  std::vector<Cell> cells;  // In row-major order of their bands.
  size_t new_axes = 0;      // The leading axes that no file has.
  size_t paths_hash = 0;    // Of all the files, which tells whether a pattern still matches those.

  DType dtype = DType::kFloat32;
  Dims shape;
  bool may_miss = false;
  std::vector<std::string> dims;
  std::vector<SharedCoordinate> coordinates;  // One for each name in `dims`, and maybe null.
  std::vector<size_t> axes_with_long_coordinates;
  std::string attrs_json;
  Dims chunks;
  std::string version;
  std::string stored_dtype;
};

size_t HashOfPaths(std::span<const Part> parts);

// Changes whenever a file's array does, or its place in a join might. A dataset's own version may
// leave out the values of its coordinates, and `coordinate_of` is then asked for each of `dims`.
absl::StatusOr<Version> CellVersion(
    const Dataset& dataset, const Found& found, std::span<const std::string> dims,
    absl::FunctionRef<absl::StatusOr<SharedCoordinate>(const std::string&)> coordinate_of);

}  // namespace tenfold::source
