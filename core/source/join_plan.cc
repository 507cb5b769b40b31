#include "tenfold/core/source/join_plan.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/hash/hash.h"

namespace tenfold::source {
namespace {

// Stands in for the files that a call has said it does not read.
class UnopenedFiles final : public ChunkedArray {
 public:
  using ChunkedArray::ChunkedArray;

  [[nodiscard]] std::vector<PendingChunk> Fetch(std::span<const Dims> positions) const override {
    const auto refuse = []() -> absl::StatusOr<TensorView> {
      return absl::InternalError("a part of a join was read whose file had not been opened");
    };
    return {positions.size(), {refuse}};
  }
  [[nodiscard]] int64_t decoding_bytes() const override { return 0; }
};

absl::StatusOr<Array> Unopened(const JoinPlan& plan, const Dims& shape) {
  Array array(std::make_shared<const UnopenedFiles>(
      plan.dtype, shape, plan.chunks.empty() ? Dims(shape.size(), 1) : plan.chunks));
  if (!plan.may_miss) return array;
  static constexpr std::array<bool, 1> kFalse = {};
  return WithMask(array, TensorView::Of(std::span<const bool>(kFalse), {}), "concat");
}

// Whether any index of `range` is in [start, start + count).
bool Touches(IndexRange range, int64_t start, int64_t count) {
  if (range.count == 0) return false;
  if (range.step < 0)
    range = {range.first + (range.count - 1) * range.step, range.count, -range.step};
  const int64_t skipped = std::max<int64_t>(start - range.first + range.step - 1, 0) / range.step;
  return skipped < range.count && range.first + skipped * range.step < start + count;
}

// Joins one axis after another, from the last. `views` cut a cell down to the runs chosen so far.
class Assembly {
 public:
  Assembly(const JoinPlan& plan, std::span<const size_t> present, std::span<const Array> arrays)
      : plan_(plan), present_(present), arrays_(arrays) {}

  // Of the `cell_count` cells from `first_cell` on, which share their bands before `depth`.
  // NOLINTNEXTLINE(misc-no-recursion): once for each joined dimension.
  absl::StatusOr<Array> Build(size_t depth, size_t first_cell, size_t cell_count, Dims shape,
                              const SliceView& slice) const {
    const auto found = std::ranges::lower_bound(present_, first_cell);
    if (!HasAny(first_cell, cell_count)) return Unopened(plan_, shape);
    if (depth == plan_.axes.size()) {
      const Array& array = arrays_[found - present_.begin()];
      return array.shape() == shape ? array : ApplyViews(array, std::array{View(slice)});
    }
    const JoinPlan::Axis& axis = plan_.axes[depth];
    const size_t cells_per_band = cell_count / axis.band_count;
    std::vector<Array> pieces;
    int64_t unopened = 0;  // The extent of the latest runs, none of whose files are open.
    const auto flush = [&]() -> absl::Status {
      if (unopened == 0) return absl::OkStatus();
      shape[axis.position] = std::exchange(unopened, 0);
      TENFOLD_ASSIGN_OR_RETURN(pieces.emplace_back(), Unopened(plan_, shape));
      return absl::OkStatus();
    };
    SliceView inner = slice;
    for (const CoordinateRun& run : axis.runs) {
      const size_t first = first_cell + run.which * cells_per_band;
      if (!HasAny(first, cells_per_band)) {
        unopened += run.count;
        continue;
      }
      TENFOLD_RETURN_IF_ERROR(flush());
      shape[axis.position] = run.count;
      inner.ranges[axis.position] = {run.first, run.first + run.count};
      TENFOLD_ASSIGN_OR_RETURN(pieces.emplace_back(),
                               Build(depth + 1, first, cells_per_band, shape, inner));
    }
    TENFOLD_RETURN_IF_ERROR(flush());
    return Concatenate(pieces, static_cast<int64_t>(axis.position), "concat");
  }

 private:
  [[nodiscard]] bool HasAny(size_t first_cell, size_t cell_count) const {
    const auto found = std::ranges::lower_bound(present_, first_cell);
    return found != present_.end() && *found < first_cell + cell_count;
  }

  const JoinPlan& plan_;
  std::span<const size_t> present_;
  std::span<const Array> arrays_;
};

}  // namespace

std::vector<size_t> JoinPlan::CellsFor(std::span<const AxisRange> wanted) const {
  std::vector<size_t> found = {0};
  for (const Axis& axis : axes) {
    const auto given = std::ranges::find(wanted, axis.position, &AxisRange::axis);
    std::vector<bool> is_wanted(axis.band_count, given == wanted.end());
    int64_t start = 0;
    for (const CoordinateRun& run : axis.runs) {
      if (given != wanted.end() && Touches(given->indices, start, run.count)) {
        is_wanted[run.which] = true;
      }
      start += run.count;
    }
    std::vector<size_t> next;
    for (const size_t outer : found) {
      for (size_t band = 0; band < axis.band_count; ++band) {
        if (is_wanted[band]) next.push_back(outer * axis.band_count + band);
      }
    }
    found = std::move(next);
  }
  return found;
}

absl::StatusOr<Array> JoinPlan::Fit(Array array, size_t cell) const {
  if (new_axes > 0) {
    Dims extents = array.shape();
    extents.insert(extents.begin(), new_axes, 1);
    TENFOLD_ASSIGN_OR_RETURN(array, ApplyViews(array, std::array{View(ReshapeView{extents})}));
  }
  if (array.dtype() != dtype) {
    TENFOLD_ASSIGN_OR_RETURN(array, ApplyStep("astype", std::array{array}, dtype, "concat"));
  }
  const TimeShift& shift = cells[cell].shift;
  if (shift.is_identity()) return array;
  for (const auto& [function, number] :
       {std::pair("multiply", shift.scale), {"add", shift.offset}}) {
    const Scalar operand = IsInteger(dtype) ? Scalar(static_cast<int64_t>(number))
                                            : Scalar(static_cast<double>(number));
    TENFOLD_ASSIGN_OR_RETURN(array, ApplyStep(function, std::array{array, Array::Number(operand)},
                                              std::nullopt, "concat"));
  }
  return array;
}

absl::StatusOr<Array> JoinPlan::Assemble(std::span<const size_t> present,
                                         std::span<const Array> arrays) const {
  const SliceView whole{std::vector<SliceView::Range>(shape.size())};
  return Assembly(*this, present, arrays).Build(0, 0, cells.size(), shape, whole);
}

OpenedArray JoinPlan::Describe(Array array) const {
  OpenedArray opened{std::move(array), dims, attrs_json, chunks, version};
  opened.stored_dtype = stored_dtype;
  for (const SharedCoordinate& coordinate : coordinates) {
    opened.coordinates.push_back(AxisOf(coordinate));
  }
  return opened;
}

std::vector<size_t> JoinPlan::JoinedAxes() const {
  std::vector<size_t> positions(axes.size());
  std::ranges::transform(axes, positions.begin(), &Axis::position);
  return positions;
}

int64_t JoinPlan::held_bytes() const {
  size_t bytes = sizeof(JoinPlan) + attrs_json.size() + name.size();
  for (const std::string& dim : dims) bytes += dim.size();
  for (const Axis& axis : axes) bytes += axis.runs.capacity() * sizeof(CoordinateRun);
  for (const Cell& cell : cells) bytes += sizeof(Cell) + cell.matched_path.capacity();
  for (const SharedCoordinate& one : coordinates) bytes += one != nullptr ? one->held_bytes() : 0;
  return static_cast<int64_t>(bytes);
}

size_t HashOfPaths(std::span<const Part> parts) {
  size_t hash = 0;
  for (const Part& part : parts) hash = absl::HashOf(hash, part.place.key);
  return hash;
}

absl::StatusOr<Version> CellVersion(
    const Dataset& dataset, const Found& found, std::span<const std::string> dims,
    absl::FunctionRef<absl::StatusOr<SharedCoordinate>(const std::string&)> coordinate_of) {
  Version version = VersionOf(found);
  if (dataset.version_covers_coordinates()) return version;
  for (const std::string& dim : dims) {
    TENFOLD_ASSIGN_OR_RETURN(const SharedCoordinate coordinate, coordinate_of(dim));
    if (coordinate == nullptr) continue;
    const std::span<const std::byte> bytes = coordinate->numbers.bytes();
    version.AddContent({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    version.AddContent(coordinate->units.text + coordinate->units.calendar);
    if (!coordinate->texts) continue;
    for (const std::string& text : *coordinate->texts) version.AddContent(text);
  }
  return version;
}

}  // namespace tenfold::source
