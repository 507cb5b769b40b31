#include "tenfold/core/engine/tiling.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace tenfold::engine {
namespace {

using simd::CeilDiv;
using simd::RoundUp;

constexpr int64_t kRowTileBytes = 32 << 10;
// Column tiles are deep, so that the work per column counts little. Memory is quickest in long
// lines, but a tile that is read more than once has to stay in the second-level cache.
constexpr int64_t kLoneTileBytes = 2 << 20;
constexpr int64_t kLineBytes = 2 << 10;
constexpr int64_t kColumnTileBytes = 128 << 10;
// A transposed tile stays in the first-level cache, beside its groups' summaries and states.
constexpr int64_t kTransposedBytes = 24 << 10;
constexpr int64_t kBytesPerGroup = 24;

constexpr int64_t kShortBytes = 256;  // Shorter lines cost more to start and end than to read.
constexpr int64_t kFoldedDepth = 16;  // Folding pays once each column is this deep.

struct Axis {
  int64_t extent;
  int64_t stride;
  int64_t mask_stride;
  int64_t weight;  // In the result for a kept axis, or in the index for a reduced one.
};

// The kept axes of a block, or its reduced ones.
struct Side {
  absl::InlinedVector<Axis, 6> axes;
  int64_t offset = 0;
  int64_t mask_offset = 0;
  int64_t weight_offset = 0;
  int64_t total = 1;

  // Makes the axes run forward in memory.
  void Flip() {
    for (Axis& axis : axes) {
      if (axis.stride >= 0) continue;
      offset += (axis.extent - 1) * axis.stride;
      mask_offset += (axis.extent - 1) * axis.mask_stride;
      weight_offset += (axis.extent - 1) * axis.weight;
      axis = {axis.extent, -axis.stride, -axis.mask_stride, -axis.weight};
    }
  }

  [[nodiscard]] Walk WalkOf(int64_t base, int64_t Axis::* step) const {
    Walk walk(base);
    for (const Axis& axis : axes) walk.AddAxis(axis.extent, axis.*step);
    return walk;
  }
};

// A repeating axis brings no new memory nearer, so it counts as the furthest.
int64_t DistanceOf(int64_t stride) {
  return stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(stride);
}

void SortByStride(Side& side) {
  std::ranges::sort(side.axes, std::greater(), [](const Axis& axis) {
    return std::pair(DistanceOf(axis.stride), std::abs(axis.weight));
  });
}

std::pair<Side, Side> SplitAxes(const Plan& plan, const Layout& values, const Layout* mask,
                                const Dims& origin) {
  Side kept = {.offset = values.offset, .mask_offset = mask != nullptr ? mask->offset : 0};
  Side reduced;
  std::array<int64_t, 2> weights = {1, 1};
  const bool is_empty = ElementCount(values.shape) == 0;  // Its strides need not make sense.
  for (size_t axis = values.shape.size(); axis-- > 0;) {
    Side& side = plan.reduced[axis] ? reduced : kept;
    int64_t& weight = weights[plan.reduced[axis] ? 1 : 0];
    const int64_t extent = values.shape[axis];
    if (extent > 1) {
      side.axes.insert(side.axes.begin(),
                       {extent, is_empty ? 0 : values.strides[axis],
                        is_empty || mask == nullptr ? 0 : mask->strides[axis], weight});
    }
    side.total *= extent;
    side.weight_offset += origin[axis] * weight;
    weight *= plan.shape[axis];
  }
  return {kept, reduced};
}

// Pieces of equal size, at most `limit`, and a multiple of `unit` where the limit allows.
Cuts EvenCuts(int64_t total, int64_t period, int64_t limit, int64_t unit) {
  if (limit >= period) return {total, period, period};
  if (limit < unit) return {total, period, std::max<int64_t>(limit, 1)};
  limit -= limit % unit;
  return {total, period, RoundUp(CeilDiv(period, CeilDiv(period, limit)), unit)};
}

// Chooses the tiles' orientation and size.
class Shaper {
 public:
  // Positions are cut at least at each multiple of `ordered_period`.
  Shaper(Tiling& tiling, const Program& program, bool has_mask, int64_t groups, int64_t positions,
         int64_t ordered_period)
      : tiling_(tiling),
        size_(SizeOf(program.plan.dtype)),
        working_size_(program.working_size),
        reads_once_(program.reads_once && !has_mask),
        groups_(groups),
        positions_(positions),
        ordered_period_(ordered_period),
        group_run_(tiling.values.groups.run_length()),
        position_run_(tiling.values.positions.run_length()) {}

  void Shape() {
    const bool positions_are_nearer =
        groups_ == 1 || (positions_ > 1 && DistanceOf(tiling_.values.positions.step()) <
                                               DistanceOf(tiling_.values.groups.step()));
    const bool rows_are_short = positions_ * size_ < kShortBytes && groups_ >= 16;
    if (positions_are_nearer && !rows_are_short) return ShapeRows();
    if (!positions_are_nearer && group_run_ * size_ < kShortBytes && TryFolding()) return;
    ShapeColumns(positions_are_nearer);
  }

 private:
  // Tiles that stay within a run are read in place, and the others are gathered.
  [[nodiscard]] int64_t PositionPeriod(bool keep_to_runs) const {
    return keep_to_runs ? std::gcd(position_run_, ordered_period_) : ordered_period_;
  }

  void ShapeRows() {
    const int64_t elements = kRowTileBytes / size_;
    tiling_.by_rows = true;
    tiling_.positions = EvenCuts(positions_, PositionPeriod(position_run_ * size_ >= kShortBytes),
                                 std::min(elements, simd::kMaxRowDepth), 128);
    const int64_t depth = tiling_.positions.step;
    // A tile that is read once may outgrow the first-level cache, and so cost less per byte.
    const bool keep_to_runs = group_run_ * depth * size_ >= kLineBytes;
    tiling_.groups = EvenCuts(
        groups_, keep_to_runs ? group_run_ : groups_,
        std::min(elements * (reads_once_ ? 4 : 1) / depth, kRowTileBytes / kShortBytes), 1);
  }

  bool TryFolding() {
    const int64_t line_bytes = group_run_ * size_;
    const int64_t wanted = kFoldedLineBytes / line_bytes;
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

  void ShapeColumns(bool transposed) {
    const bool keep_to_runs = group_run_ * size_ >= (transposed ? 1 : kShortBytes) &&
                              group_run_ * std::min(positions_, kLineBytes) * size_ >= 1024;
    const bool is_wide = reads_once_ && keep_to_runs && positions_ >= 64;
    const bool is_lone = is_wide && tiling_.values.groups.step() == 1;
    int64_t width = is_wide ? std::min(kLoneLineBytes / size_, simd::kMaxTileGroups)
                            : std::min<int64_t>(kLineBytes / size_, 1024);
    if (transposed) width = kTransposedBytes / (positions_ * size_ + kBytesPerGroup);
    tiling_.groups = EvenCuts(groups_, keep_to_runs ? group_run_ : groups_, width, 64);
    tiling_.positions = EvenCuts(positions_, PositionPeriod(!transposed && position_run_ >= 8),
                                 DepthFor(tiling_.groups.step, is_lone), simd::kBandLines);
  }

  [[nodiscard]] int64_t DepthFor(int64_t width, bool is_lone) const {
    return std::min((is_lone ? kLoneTileBytes : kColumnTileBytes) / (width * working_size_),
                    simd::kMaxColumnDepth);
  }

  Tiling& tiling_;
  int64_t size_;
  int64_t working_size_;
  bool reads_once_;
  int64_t groups_;
  int64_t positions_;
  int64_t ordered_period_;
  int64_t group_run_;
  int64_t position_run_;
};

}  // namespace

Tiling MakeTiling(const Program& program, const Layout& values, const Layout* mask,
                  const Dims& origin) {
  auto [kept, reduced] = SplitAxes(program.plan, values, mask, origin);
  kept.Flip();
  SortByStride(kept);

  // Index ops need indices to rise within a tile. Memory order allows that if tiles keep to the
  // innermost axis, which is worth it if that is long. Otherwise the logical order stays.
  int64_t ordered_period = reduced.total;
  Side sorted = reduced;
  if (!program.needs_indices) sorted.Flip();
  SortByStride(sorted);
  if (!program.needs_indices) {
    reduced = sorted;
  } else if (!std::ranges::is_sorted(sorted.axes, std::greater(), &Axis::weight)) {
    const int64_t run = sorted.WalkOf(0, &Axis::weight).run_length();
    if (run >= 64) {
      reduced = sorted;
      ordered_period = run;
    }
  }

  Tiling tiling = {
      .values = {kept.WalkOf(kept.offset, &Axis::stride),
                 reduced.WalkOf(reduced.offset, &Axis::stride)},
      .mask = {kept.WalkOf(kept.mask_offset, &Axis::mask_stride),
               reduced.WalkOf(reduced.mask_offset, &Axis::mask_stride)},
      .places = kept.WalkOf(kept.weight_offset, &Axis::weight),
      .indices = reduced.WalkOf(reduced.weight_offset, &Axis::weight),
  };
  if (kept.total == 0) return tiling;
  if (reduced.total == 0) {
    tiling.groups = EvenCuts(kept.total, kept.total, simd::kMaxTileGroups, 1);
  } else {
    Shaper(tiling, program, mask != nullptr, kept.total, reduced.total, ordered_period).Shape();
  }
  return tiling;
}

}  // namespace tenfold::engine
