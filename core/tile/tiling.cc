#include "tenfold/core/tile/tiling.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "tenfold/core/tensor/saturating.h"

namespace tenfold::engine {
namespace {

using simd::CeilDiv;
using simd::RoundUp;

// The sizes are for a first-level cache of 32 to 48 KiB, and a second-level one of about 1 MiB.

// A tile by rows that kernels pass over several times stays in the first-level cache. With steps,
// it leaves room there for two of their tiles.
constexpr int64_t kRowTileBytes = 32 << 10;
constexpr int64_t kStepTileBytes = 12 << 10;
// A tile that is read once need not stay in any cache, and a larger one costs less for each byte.
constexpr int64_t kSinglePassRowTileBytes = 128 << 10;
constexpr int64_t kStreamedRowTileBytes = 512 << 10;
constexpr int64_t kSinglePassColumnTileBytes = 2 << 20;
// A smaller tile costs more to start than to copy into a larger one.
constexpr int64_t kLeastRowTileBytes = 4 << 10;
constexpr int64_t kLeastColumnTileBytes = 1 << 10;
// Tiles by columns are deep, so that the work for each column counts little. One that is read
// several times stays in the second-level cache, and its lines are shorter to allow that.
constexpr int64_t kColumnTileBytes = 128 << 10;
constexpr int64_t kLineBytes = 2 << 10;
constexpr int64_t kMostColumns = 1024;   // Their summaries stay in the first-level cache.
constexpr int64_t kLeastWideDepth = 64;  // Shallower tiles mostly work on their summaries.
// A transposed tile stays in the first-level cache, beside so many bytes of each group's summary
// and state.
constexpr int64_t kTransposedBytes = 24 << 10;
constexpr int64_t kBytesPerGroup = 24;

constexpr int64_t kShortBytes = 256;  // Shorter lines cost more to start and end than to read.
constexpr int64_t kFoldedDepth = 16;  // Folding pays for its merges once columns are this deep.
// Lines are cut at multiples of so many elements, which are whole vectors of any dtype.
constexpr int64_t kRowUnit = 128;
constexpr int64_t kColumnUnit = 64;
constexpr int64_t kLeastOrderedRun = 64;  // See MakeTiling.

constexpr int64_t kStateBytesPerTile = 1 << 20;  // The states stay in the second-level cache.
// A tile with labels is sorted by label once for all its rows, so it has many rows.
constexpr int64_t kLabelledTileBytes = 256 << 10;
constexpr int64_t kLabelledRows = 32;

struct Axis {
  size_t number;
  int64_t extent;
  int64_t stride;        // In the lead tensor.
  int64_t logical_step;  // In the result for a kept axis, or in the index for a reduced one.
  bool is_reversed = false;
};

// The kept axes of a block, or its reduced ones, in the order in which they are walked.
struct AxisList {
  absl::InlinedVector<Axis, 6> axes;
  int64_t total = 1;

  // Makes the axes run forward in memory.
  void MakeAscending() {
    for (Axis& axis : axes) axis.is_reversed = axis.stride < 0;
  }

  [[nodiscard]] Walk WalkOf(int64_t base, const Dims& steps) const {
    Walk walk;
    for (const Axis& axis : axes) {
      const int64_t step = steps[axis.number];
      walk.AddAxis(axis.extent, axis.is_reversed ? -step : step);
      if (axis.is_reversed) base += (axis.extent - 1) * step;
    }
    return walk.MovedBy(base);
  }
};

int64_t Dot(const Dims& origin, const Dims& steps) {
  return std::inner_product(origin.begin(), origin.end(), steps.begin(), int64_t{0});
}

// A broadcast axis reads the same memory again, so it is walked outermost.
int64_t DistanceOf(int64_t stride) {
  return stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(stride);
}

void SortByStride(AxisList& list) {
  std::ranges::sort(list.axes, std::greater(), [](const Axis& axis) {
    return std::pair(DistanceOf(axis.stride), axis.logical_step);
  });
}

// Cuts each period into pieces of about equal size: at most `limit`, and a multiple of `unit` where
// the limit allows.
Cuts EvenCuts(int64_t total, int64_t period, int64_t limit, int64_t unit) {
  if (limit >= period) return {total, period, period};
  if (limit < unit) return {total, period, std::max<int64_t>(limit, 1)};
  limit -= limit % unit;
  return {total, period, RoundUp(CeilDiv(period, CeilDiv(period, limit)), unit)};
}

// Chooses the tiles' orientation and size.
class TileShaper {
 public:
  // Positions are cut at least at each multiple of `ordered_period`.
  TileShaper(Tiling& tiling, const Program& program, const TileLoad& load, int64_t groups,
             int64_t positions, int64_t ordered_period)
      : tiling_(tiling),
        lead_(tiling.tensors[load.lead]),
        size_(load.widest_size),
        working_size_(std::max(program.working_size, size_)),
        reads_once_(load.is_read_once),
        has_steps_(load.has_steps),
        suits_whole_rows_(load.suits_whole_rows),
        is_labelled_(program.plan.labels.has_value()),
        is_sequential_(program.is_sequential),
        streams_(reads_once_ && load.is_in_place && program.is_exact && !is_labelled_),
        keeps_whole_(program.plan.group_size <= program.whole_group_size),
        most_groups_(MostGroupsPerTile(program)),
        groups_(groups),
        positions_(positions),
        ordered_period_(ordered_period),
        group_run_(lead_.groups.run_length()),
        position_run_(lead_.positions.run_length()) {}

  void Shape() {
    const bool positions_are_nearer =
        groups_ == 1 ||
        (positions_ > 1 && DistanceOf(lead_.positions.step()) < DistanceOf(lead_.groups.step()));
    const bool has_few_groups = std::min(groups_, most_groups_) < kLeastColumns;
    const bool may_fold = !is_labelled_ && !keeps_whole_ && !is_sequential_;
    if (positions_are_nearer && (positions_ * size_ >= kShortBytes || has_few_groups)) {
      return ShapeRows();
    }
    if (may_fold && !positions_are_nearer && group_run_ * size_ < kShortBytes && TryFolding())
      return;
    if (has_few_groups && (!may_fold || most_groups_ < kLeastColumns)) return ShapeRows();
    ShapeColumns(positions_are_nearer);
  }

 private:
  // A run is a stretch of evenly spaced elements. A tile within one run is read in place, and a
  // tile across several is gathered.
  [[nodiscard]] int64_t PositionPeriod(bool keep_to_runs) const {
    return keep_to_runs ? std::gcd(position_run_, ordered_period_) : ordered_period_;
  }

  [[nodiscard]] Cuts CutPositions(bool keep_to_runs, int64_t limit, int64_t unit) const {
    if (keeps_whole_) return {positions_, positions_, positions_};
    return EvenCuts(positions_, PositionPeriod(keep_to_runs), limit, unit);
  }

  void ShapeRows() {
    int64_t elements = (is_labelled_  ? kLabelledTileBytes
                        : reads_once_ ? kSinglePassRowTileBytes
                        : has_steps_  ? kStepTileBytes
                                      : kRowTileBytes) /
                       size_;
    int64_t longest = is_labelled_ ? elements / std::min(groups_, kLabelledRows)
                                   : std::min(elements, kRowTileBytes / size_);
    if (suits_whole_rows_ && !is_labelled_ && positions_ <= simd::kMaxRowDepth) {
      elements = kSinglePassRowTileBytes / working_size_;
      longest = positions_;
    }
    tiling_.by_rows = true;
    // Tiles keep to the runs in memory unless that would make them very small.
    const int64_t run_bytes = position_run_ * size_;
    const bool has_long_runs =
        run_bytes >= kShortBytes && run_bytes >= kLeastRowTileBytes / groups_;
    longest = std::min(longest, simd::kMaxRowDepth);
    if (streams_ && has_long_runs && lead_.positions.step() == 1) {
      longest = elements = kStreamedRowTileBytes / size_;
    }
    tiling_.positions = CutPositions(has_long_runs, longest, kRowUnit);
    const int64_t depth = tiling_.positions.step;
    const bool keep_to_runs = group_run_ * depth * size_ >= kLineBytes;
    tiling_.groups =
        EvenCuts(groups_, keep_to_runs ? group_run_ : groups_,
                 std::clamp<int64_t>(elements / depth, 1,
                                     std::min(kRowTileBytes / kShortBytes, most_groups_)),
                 1);
  }

  // Lays lines side by side until they fill kFoldedLineBytes. False if they would still be under
  // two vectors long.
  bool TryFolding() {
    const int64_t line_bytes = group_run_ * size_;
    const int64_t wanted = std::min(kFoldedLineBytes / line_bytes, most_groups_ / group_run_);
    const int64_t period = PositionPeriod(position_run_ >= wanted * kFoldedDepth);
    int64_t fold = std::min(wanted, period / kFoldedDepth);
    if (fold < 2 || fold * line_bytes < 2 * simd::kVectorBytes) return false;
    const int64_t whole_vectors = simd::kVectorBytes / std::gcd(line_bytes, simd::kVectorBytes);
    if (fold >= whole_vectors) fold -= fold % whole_vectors;
    tiling_.fold = fold;
    tiling_.groups = {groups_, group_run_, group_run_};
    tiling_.positions =
        EvenCuts(positions_, period, fold * DepthFor(fold * group_run_, reads_once_), fold);
    return true;
  }

  // With `transposed`, memory holds short rows, which the evaluator turns into columns.
  void ShapeColumns(bool transposed) {
    const bool keep_to_runs =
        group_run_ * size_ >= (transposed ? 1 : kShortBytes) &&
        group_run_ * std::min(positions_, kLineBytes) * size_ >= kLeastColumnTileBytes;
    const bool is_wide = reads_once_ && keep_to_runs && positions_ >= kLeastWideDepth;
    const bool is_single_pass = is_wide && lead_.groups.step() == 1;
    int64_t width = is_wide ? std::min(kLongestLineBytes / size_, simd::kMaxTileGroups)
                            : std::min<int64_t>(kLineBytes / size_, kMostColumns);
    if (!is_wide && !has_steps_ && positions_ <= simd::kBandLines) width = kMostColumns;
    if (transposed) width = kTransposedBytes / (positions_ * size_ + kBytesPerGroup);
    if (keeps_whole_) {
      width = std::max<int64_t>(std::min(width, 2 * kColumnTileBytes / (positions_ * size_)),
                                kLeastColumns);
    }
    tiling_.groups =
        EvenCuts(groups_, keep_to_runs ? group_run_ : groups_, std::min(width, most_groups_),
                 keeps_whole_ ? kLeastColumns : kColumnUnit);
    tiling_.positions =
        CutPositions(!transposed && position_run_ >= simd::kBandLines,
                     DepthFor(tiling_.groups.step, is_single_pass), simd::kBandLines);
  }

  [[nodiscard]] int64_t DepthFor(int64_t width, bool is_single_pass) const {
    return std::min(
        (is_single_pass ? kSinglePassColumnTileBytes : kColumnTileBytes) / (width * working_size_),
        simd::kMaxColumnDepth);
  }

  Tiling& tiling_;
  const graph::Addressing& lead_;
  int64_t size_;  // Of an element, as it is read.
  // Of an element, as the states convert it.
  int64_t working_size_;
  bool reads_once_;
  bool has_steps_;
  bool suits_whole_rows_;
  bool is_labelled_;
  bool is_sequential_;
  bool streams_;      // Tiles are never copied, and their size changes no bit of a result.
  bool keeps_whole_;  // A state wants each group in one tile.
  int64_t most_groups_;
  int64_t groups_;
  int64_t positions_;
  int64_t ordered_period_;
  // The lengths of the lead tensor's runs.
  int64_t group_run_;
  int64_t position_run_;
};

}  // namespace

int64_t MostGroupsPerTile(const Program& program) {
  const int64_t bytes =
      SaturatingMultiply(program.bytes_per_group, program.plan.labels.value_or(1));
  return std::clamp<int64_t>(kStateBytesPerTile / std::max<int64_t>(bytes, 1), 1,
                             simd::kMaxTileGroups);
}

Dims IndexSteps(const Plan& plan) {
  Dims steps(plan.shape.size(), 0);
  int64_t step = 1;
  for (size_t axis = steps.size(); axis-- > 0;) {
    if (plan.reduced[axis]) steps[axis] = std::exchange(step, step * plan.shape[axis]);
  }
  return steps;
}

Dims PlaceSteps(const Plan& plan, const Dims& shape) {
  const size_t rank = shape.size();
  size_t label_axis = 0;
  while (label_axis < rank && !plan.reduced[label_axis]) ++label_axis;
  Dims steps(rank + 1, 0);
  int64_t step = 1;
  for (size_t axis = rank + 1; axis-- > 0;) {
    if (axis == label_axis) steps[rank] = std::exchange(step, step * plan.labels.value_or(1));
    if (axis < rank && !plan.reduced[axis]) steps[axis] = std::exchange(step, step * shape[axis]);
  }
  return steps;
}

Tiling MakeTiling(const Program& program, const TileLoad& load, const Dims& origin,
                  const Dims* sink_steps) {
  const Plan& plan = program.plan;
  const Layout& lead = load.tensors[load.lead]->layout;
  const Dims place_steps = PlaceSteps(plan, plan.shape);
  const Dims index_steps = IndexSteps(plan);
  const bool is_empty = ElementCount(lead.shape) == 0;  // Its strides need not make sense.
  AxisList kept;
  AxisList reduced;
  for (size_t axis = 0; axis < lead.shape.size(); ++axis) {
    AxisList& list = plan.reduced[axis] ? reduced : kept;
    list.total *= lead.shape[axis];
    if (lead.shape[axis] <= 1) continue;
    list.axes.push_back({axis, lead.shape[axis], is_empty ? 0 : lead.strides[axis],
                         place_steps[axis] + index_steps[axis]});
  }
  kept.MakeAscending();
  SortByStride(kept);

  // Index ops need indices to rise within a tile. The reduced axes may still be walked in memory
  // order if each tile keeps to one run of rising indices, which pays if those runs are long.
  // Otherwise the axes keep their logical order. They always do with labels or whole groups, which
  // bring the elements of several runs together.
  int64_t ordered_period = reduced.total;
  AxisList sorted = reduced;
  if (!program.needs_indices) sorted.MakeAscending();
  SortByStride(sorted);
  if (!program.needs_indices) {
    reduced = sorted;
  } else if (!std::ranges::is_sorted(sorted.axes, std::greater(), &Axis::logical_step) &&
             !plan.labels && plan.group_size > program.whole_group_size) {
    const int64_t run = sorted.WalkOf(0, index_steps).run_length();
    if (run >= kLeastOrderedRun) {
      reduced = sorted;
      ordered_period = run;
    }
  }

  Tiling tiling = {.places = kept.WalkOf(Dot(origin, place_steps), place_steps),
                   .indices = reduced.WalkOf(Dot(origin, index_steps), index_steps),
                   .label_step = place_steps.back()};
  tiling.sink_places = sink_steps != nullptr ? kept.WalkOf(0, *sink_steps) : tiling.places;
  tiling.sink_label_step = (sink_steps != nullptr ? *sink_steps : place_steps).back();
  if (kept.total == 0 || plan.labels == 0) return tiling;
  if (is_empty) {
    tiling.groups = EvenCuts(kept.total, kept.total, MostGroupsPerTile(program), 1);
    return tiling;
  }
  for (const TensorView* tensor : load.tensors) {
    const Layout& layout = tensor->layout;
    tiling.tensors.push_back(
        {kept.WalkOf(layout.offset, layout.strides), reduced.WalkOf(0, layout.strides)});
  }
  TileShaper(tiling, program, load, kept.total, reduced.total, ordered_period).Shape();
  return tiling;
}

}  // namespace tenfold::engine
