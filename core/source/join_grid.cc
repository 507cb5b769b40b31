#include "tenfold/core/source/join_grid.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tenfold::source {
namespace {

// About where a coordinate starts, whatever its units. Those that may be equal are close in this.
long double StartOf(const Coordinate& coordinate) {
  if (coordinate.size() == 0) return 0;
  if (coordinate.texts) return std::hash<std::string>()(coordinate.texts->front());
  const TimeUnits time = ParseTimeUnits(coordinate.units).value_or(TimeUnits{});
  const long double start = time.origin + coordinate.NumberAt(0) * time.step;
  return std::isnan(start) ? 0 : start;
}

// Numbers the files so that those with one coordinate have one number, counting from 0.
absl::StatusOr<std::vector<size_t>> GroupTiles(std::span<const Part> parts,
                                               std::span<const SharedCoordinate> coordinates,
                                               const std::string& dim) {
  std::multimap<long double, size_t> first_files;  // Of each band, by where it starts.
  std::vector<size_t> bands;
  for (const SharedCoordinate& own : coordinates) {
    const size_t file = bands.size();
    if (own == nullptr) {
      return ErrorIn(parts[file],
                     InvalidField("concat", "it has no coordinate " + Quoted(dim) +
                                                ", which a tile needs for its place in the grid"));
    }
    // Rounding may have moved the start, so the nearest on each side are tried too.
    const long double start = StartOf(*own);
    auto [first, end] = first_files.equal_range(start);
    if (first != first_files.begin()) first = first_files.lower_bound(std::prev(first)->first);
    if (end != first_files.end()) end = first_files.upper_bound(end->first);
    const auto same = std::find_if(first, end, [&](const auto& band) {
      const Coordinate& theirs = *coordinates[band.second];
      return theirs.size() == own->size() && !FirstDifference(theirs, *own);
    });
    bands.push_back(same != end ? bands[same->second] : first_files.size());
    if (same == end) first_files.emplace(start, file);
  }
  return bands;
}

absl::Status Hole(std::span<const JoinedDimension> dimensions, size_t cell) {
  std::vector<std::string> bands(dimensions.size());
  for (size_t depth = dimensions.size(); depth-- > 0; cell /= dimensions[depth].bands.size()) {
    const JoinedDimension& dimension = dimensions[depth];
    const Part& part = *dimension.bands[cell % dimension.bands.size()].part;
    bands[depth] = absl::StrCat("the ", Quoted(dimension.name), " of ", Quoted(part.place.shown));
  }
  return InvalidField("concat",
                      "the tiles do not fill a grid: no file has " + absl::StrJoin(bands, " and "));
}

// Whether its coordinate is 0, 1, 2 and so on, as pandas numbers the rows of a table.
bool CountsRows(const Band& band) {
  const Coordinate* own = band.coordinate.get();
  if (own == nullptr || own->texts || !IsInteger(own->numbers.dtype())) return false;
  for (int64_t index = 0; index < own->size(); ++index) {
    if (own->NumberAt(index) != index) return false;
  }
  return own->units.text.empty();
}

}  // namespace

absl::StatusOr<std::vector<CoordinateRun>> OrderRows(JoinedFiles& files, const std::string& user,
                                                     const JoinedDimension& dimension,
                                                     Overlap overlap,
                                                     std::vector<std::string> likely) {
  std::vector<Band> bands = dimension.bands;
  const auto is_bare = [](const Band& band) { return band.coordinate == nullptr; };
  if (overlap != Overlap::kAll && !dimension.name.empty() && bands.size() > 1 &&
      (std::ranges::all_of(bands, is_bare) || std::ranges::all_of(bands, CountsRows))) {
    TENFOLD_ASSIGN_OR_RETURN(const auto times,
                             files.TimesAlong(user, dimension.name, std::move(likely)));
    if (times.empty() && overlap == Overlap::kRefuse) overlap = Overlap::kAll;
    for (size_t file = 0; file < times.size(); ++file) {
      const bool fits = times[file] != nullptr && times[file]->size() == bands[file].extent;
      bands[file].coordinate = fits ? times[file] : nullptr;
    }
  }
  return OrderBands(bands, dimension.name, overlap, files.meter());
}

absl::Status FindBands(JoinedFiles& files, const std::string& user, bool are_tiles,
                       std::span<const int64_t> extents, JoinedDimension& dimension) {
  TENFOLD_ASSIGN_OR_RETURN(const auto coordinates, files.CoordinatesOf(user, dimension.name));
  dimension.band_of_file.resize(extents.size());
  std::iota(dimension.band_of_file.begin(), dimension.band_of_file.end(), 0);
  if (are_tiles) {
    TENFOLD_ASSIGN_OR_RETURN(dimension.band_of_file,
                             GroupTiles(files.parts(), coordinates, dimension.name));
  }
  for (size_t file = 0; file < extents.size(); ++file) {
    const SharedCoordinate& coordinate = coordinates[file];
    const bool fits = coordinate != nullptr && coordinate->size() == extents[file];
    if (are_tiles && !fits) {
      return ErrorIn(files.parts()[file],
                     absl::InvalidArgumentError("its coordinate " + Quoted(dimension.name) +
                                                " is not as long as that dimension"));
    }
    if (dimension.band_of_file[file] < dimension.bands.size()) continue;
    dimension.bands.push_back({&files.parts()[file], extents[file], fits ? coordinate : nullptr});
  }
  return absl::OkStatus();
}

std::vector<size_t> CellOfEachFile(size_t file_count, std::span<const JoinedDimension> dimensions) {
  std::vector<size_t> cells(file_count);
  for (const JoinedDimension& dimension : dimensions) {
    for (size_t file = 0; file < file_count; ++file) {
      cells[file] = cells[file] * dimension.bands.size() + dimension.band_of_file[file];
    }
  }
  return cells;
}

absl::StatusOr<std::vector<size_t>> FileOfEachCell(std::span<const Part> parts,
                                                   std::span<const JoinedDimension> dimensions,
                                                   Overlap overlap) {
  size_t cell_count = 1;
  for (const JoinedDimension& dimension : dimensions) {
    if (__builtin_mul_overflow(cell_count, dimension.bands.size(), &cell_count)) {
      return InvalidField("concat", "the tiles do not fill a grid");
    }
  }
  const std::vector<size_t> cells = CellOfEachFile(parts.size(), dimensions);
  std::map<size_t, size_t> file_by_cell;
  for (size_t file = 0; file < parts.size(); ++file) {
    const auto [known, is_new] = file_by_cell.emplace(cells[file], file);
    if (is_new || overlap == Overlap::kFirst) continue;
    if (overlap != Overlap::kLast) {
      const std::string other = Quoted(parts[known->second].place.shown);
      return ErrorIn(parts[file],
                     InvalidField("overlap", "it overlaps " + other +
                                                 ", as both are the same tile" + kOverlapAdvice));
    }
    known->second = file;
  }
  std::vector<size_t> files;
  for (size_t cell = 0; cell < cell_count; ++cell) {
    if (!file_by_cell.contains(cell)) return Hole(dimensions, cell);
    files.push_back(file_by_cell[cell]);
  }
  return files;
}

}  // namespace tenfold::source
