#include "tenfold/core/planner/scan.h"

#include <numeric>

#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/contraction_scan.h"
#include "tenfold/core/planner/memory_order.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

using graph::NodePtr;

// A block of whole labels saves merging them, which is worth it while blocks stay this small, and
// are enough to share among threads.
constexpr int64_t kMostLabelBlockBytes = 8 << 20;
constexpr int64_t kAmpleBlocks = 8;

int64_t AllStateBytes(const Reader& reader) {
  if (reader.program == nullptr) return 0;
  return SaturatingMultiply(reader.program->plan.group_count, reader.program->bytes_per_group);
}

// Whether each label may be reduced as a slice of its own. A slice does not know its elements'
// indices and leaves no states to save, and it must be large enough to be worth a call.
bool MaySplitLabels(const Reader& reader, const GridLimits& limits) {
  const AxisLabels* labels = reader.labels.get();
  return labels != nullptr && reader.program->only_finishes && !reader.program->needs_indices &&
         (labels->are_runs() || reader.needs_whole_groups) &&
         ElementCount(reader.shape()) / *reader.program->plan.labels >=
             LeastElementsPerLabel(limits.block_bytes);
}

// An axis can be walked in any order if every reader reduces it and wants no indices, and if an
// index is cheap to read alone: it has many elements, and no chunk has two indices.
bool MayReorder(std::span<const Reader> readers, std::span<const NodePtr> arrays, size_t axis) {
  constexpr int64_t kLongRun = 256;
  const Dims& shape = readers[0].shape();
  const auto allows = [axis](const Reader& reader) {
    return reader.program != nullptr && reader.program->plan.reduced[axis] &&
           !reader.program->needs_indices;
  };
  const auto has_a_chunk_each = [axis](const graph::Window* window) {
    return !graph::SourceAxis(*window, axis) || graph::ChunkExtent(*window, axis) == 1;
  };
  return std::ranges::all_of(readers, allows) &&
         std::ranges::all_of(graph::WindowsOf(arrays), has_a_chunk_each) &&
         ElementCount(shape) / shape[axis] >= kLongRun &&
         std::cmp_not_equal(MemoryOrder(arrays, shape).back(), axis);
}

// What suits every sink. Precondition: the readers have one shape.
Dims AlignmentOf(std::span<const Reader> readers) {
  Dims all;
  for (const Reader& reader : readers) {
    const Dims own = reader.alignment();
    if (!own.empty()) all.resize(own.size(), 1);
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const int64_t both =
          SaturatingMultiply(all[axis], own[axis] / std::gcd(all[axis], own[axis]));
      all[axis] = std::min(both, reader.shape()[axis]);
    }
  }
  return all;
}

bool SplitsChunks(std::span<const NodePtr> arrays, const Grid& grid) {
  for (size_t axis = 0; axis < grid.cuts.size(); ++axis) {
    for (const int64_t cut : std::span(grid.cuts[axis]).subspan(1, grid.counts[axis] - 1)) {
      if (graph::ChunkAt(arrays, axis, cut).first != cut) return true;
    }
  }
  return false;
}

GridNeeds NeedsOf(const Reader& leader, std::span<const Reader> readers) {
  GridNeeds needs;
  for (const Reader& reader : readers) {
    if (reader.sink == nullptr) continue;
    needs.least_block_bytes = std::max(needs.least_block_bytes, reader.sink->least_block_bytes());
  }
  if (leader.program == nullptr) {
    if (leader.output) needs.order = graph::RowMajorOrder(leader.shape().size());
    return needs;
  }
  const engine::Program& program = *leader.program;
  const int64_t labels = program.plan.labels.value_or(1);
  const AxisLabels* known = leader.labels.get();
  needs.reduced = program.plan.reduced;
  needs.whole_groups = leader.needs_whole_groups;
  needs.merged_bytes = SaturatingMultiply(program.bytes_per_group, known != nullptr ? 1 : labels);
  for (const Reader& reader : readers) {
    if (reader.program == nullptr || reader.program->plan.reduced != needs.reduced) continue;
    int64_t open = reader.program->plan.labels.value_or(1);
    if (reader.labels != nullptr) open = std::min(open, reader.labels->most_open() + 2);
    needs.lasting_bytes = SaturatingAdd(needs.lasting_bytes,
                                        SaturatingMultiply(reader.program->bytes_per_group, open));
  }
  return needs;
}

// Settles what depends on both a member's labels and its grid.
void FitLabels(Member& member, const GridLimits& limits) {
  const Reader& reader = member.reader;
  const AxisLabels* labels = reader.labels.get();
  if (labels == nullptr) return;
  const Grid& grid = *member.grid;
  const size_t axis = labels->axis();
  const std::span<const int32_t> codes = labels->codes();
  for (int64_t block = 0; block < grid.counts[axis]; ++block) {
    int64_t runs = 1;
    for (int64_t at = grid.cuts[axis][block] + 1; at < grid.cuts[axis][block + 1]; ++at) {
      runs += codes[at] != codes[at - 1] ? 1 : 0;
    }
    member.most_labels_per_block =
        std::max(member.most_labels_per_block, std::min(runs, std::ssize(labels->present())));
  }
  const bool has_whole_labels = member.blocks_per_band() == grid.counts[axis] &&
                                std::ranges::includes(labels->clean_cuts(), grid.cuts[axis]);
  const bool has_large_slices =
      ElementCount(grid.extents) / std::max<int64_t>(member.most_labels_per_block, 1) >=
      LeastElementsPerLabel(limits.block_bytes);
  member.splits_labels = MaySplitLabels(reader, limits) && has_whole_labels &&
                         (has_large_slices || (reader.needs_whole_groups && grid.counts[axis] > 1));
}

// Walks the leader's labels in order if that lets their groups finish much sooner.
void Reorder(Scan& scan, std::vector<Reader>& readers, std::span<const NodePtr> arrays,
             const GridLimits& limits) {
  const Reader& leader = LeaderOf(readers);
  const std::shared_ptr<const AxisLabels> labels = leader.labels;
  if (labels == nullptr || labels->are_runs()) return;
  const bool is_worth_it = leader.needs_whole_groups ||
                           std::ssize(labels->present()) > kFewLabels ||
                           AllStateBytes(leader) > limits.state_bytes;
  if (!is_worth_it || !MayReorder(readers, arrays, labels->axis())) return;
  scan.reordered_axis = labels->axis();
  scan.reordering = OrderByLabel(labels->codes());
  for (Reader& reader : readers) {
    if (reader.labels == nullptr || reader.labels->axis() != scan.reordered_axis) continue;
    reader.labels = reader.labels->Reordered(scan.reordering);
  }
}

absl::StatusOr<Scan> CutAlike(const SharedRead& shared, const GridLimits& limits, bool only_main) {
  std::vector<Reader> readers = shared.readers;
  const Reader& leader = LeaderOf(readers);
  const Dims shape = leader.shape();
  graph::Nodes arrays = leader.arrays;
  for (const Reader& reader : readers) {
    if (&reader != &leader) arrays.insert(arrays.end(), reader.arrays.begin(), reader.arrays.end());
  }
  const bool is_in_place = readers.size() == 1 && leader.program != nullptr && !NeedsBlocks(arrays);
  if (is_in_place && leader.labels == nullptr) return Scan::Whole(shared.readers[0]);

  Scan scan = {.grain = graph::GrainOf(arrays, shape)};
  Reorder(scan, readers, arrays, limits);
  if (const graph::Window* main = MainWindow(leader); only_main && main != nullptr) {
    arrays = {graph::ArrayOf(*main, shape)};
  }
  GridNeeds needs = NeedsOf(leader, readers);
  needs.is_reordered = !scan.reordering.empty();
  if (MaySplitLabels(leader, limits)) {
    GridNeeds split = needs;
    split.split_labels = leader.labels.get();
    TENFOLD_ASSIGN_OR_RETURN(Grid grid, ChooseGrid(arrays, shape, split, limits));
    const int64_t bytes = SaturatingMultiply(ElementCount(grid.extents), SizeOf(arrays[0]->dtype));
    const int64_t most = std::min(kMostLabelBlockBytes, limits.block_bytes);
    if (needs.whole_groups || bytes <= (grid.size() >= kAmpleBlocks ? most : most / 4)) {
      scan.grid = std::make_shared<const Grid>(std::move(grid));
    }
  }
  if (scan.grid == nullptr) {
    if (is_in_place) return Scan::Whole(shared.readers[0]);
    needs.alignment = AlignmentOf(readers);
    TENFOLD_ASSIGN_OR_RETURN(Grid grid, ChooseGrid(arrays, shape, needs, limits));
    scan.grain.overlaps |= !needs.alignment.empty() && SplitsChunks(arrays, grid);
    scan.grid = std::make_shared<const Grid>(std::move(grid));
  }
  for (Reader& reader : readers) {
    FitLabels(scan.members.emplace_back(Member{std::move(reader), scan.grid}), limits);
  }
  if (is_in_place && !scan.members[0].splits_labels) return Scan::Whole(shared.readers[0]);
  return scan;
}

// Cuts the reader's axes where the frame's are cut.
Member MemberOfFrame(const Reader& reader, const Scan& scan) {
  const graph::Window& window = *MainWindow(reader, scan.source.get());
  const graph::Coordinates inside = *graph::CoordinatesIn(window, scan.frame);
  Member member = {.reader = reader,
                   .axes = Dims(inside.size(), -1),
                   .cells = std::vector<std::vector<int64_t>>(inside.size())};
  Grid own = Grid::Whole(reader.shape());
  for (size_t axis = 0; axis < own.cuts.size(); ++axis) {
    if (const auto along = graph::SourceAxis(window, axis))
      member.axes[*along] = static_cast<int64_t>(axis);
  }
  for (const int64_t along : scan.grid->order) {
    const std::vector<int64_t>& cuts = scan.grid->cuts[along];
    const int64_t axis = member.axes[along];
    const int64_t extent = axis >= 0 ? reader.shape()[axis] : 1;
    const int64_t first = inside[along].offset;
    const int64_t stride = axis >= 0 ? inside[along].strides[axis] : 1;
    std::vector<int64_t> own_cuts = {0};
    while (own_cuts.back() < extent) {
      const auto end = std::ranges::upper_bound(cuts, first + own_cuts.back() * stride);
      member.cells[along].push_back(end - cuts.begin() - 1);
      own_cuts.push_back(std::min(simd::CeilDiv(*end - first, stride), extent));
    }
    if (axis < 0) continue;
    own.cuts[axis] = std::move(own_cuts);
    own.order.erase(std::ranges::find(own.order, axis));
    own.order.push_back(axis);
  }
  own.Measure();
  member.grid = std::make_shared<const Grid>(std::move(own));
  return member;
}

absl::StatusOr<Scan> CutFrame(const SharedRead& shared, const GridLimits& limits) {
  const Reader& leader = LeaderOf(shared.readers);
  const graph::Window& lead = *MainWindow(leader, shared.source.get());
  Scan scan = {.source = shared.source, .frame = graph::BoxOf(lead)};
  for (const Reader& reader : shared.readers) {
    scan.frame =
        graph::Enclosing(scan.frame, graph::BoxOf(*MainWindow(reader, shared.source.get())));
  }
  GridNeeds needs = NeedsOf(leader, shared.readers);
  needs.order.clear();
  const std::bitset<kMaxRank> reduced = std::exchange(needs.reduced, {});
  for (size_t axis = 0; axis < leader.shape().size(); ++axis) {
    if (const auto along = graph::SourceAxis(lead, axis)) needs.reduced[*along] = reduced[axis];
  }
  const NodePtr frame = graph::Slice(graph::Leaf(shared.source), scan.frame);
  TENFOLD_ASSIGN_OR_RETURN(Grid grid, ChooseGrid({&frame, 1}, scan.frame.shape, needs, limits));
  scan.grid = std::make_shared<const Grid>(std::move(grid));
  scan.grain = graph::GrainOf({&frame, 1}, scan.frame.shape);
  for (const Reader& reader : shared.readers) {
    FitLabels(scan.members.emplace_back(MemberOfFrame(reader, scan)), limits);
    for (const graph::Window* window : graph::WindowsOf(reader.arrays)) {
      if (window == MainWindow(reader, shared.source.get())) continue;
      const graph::Grain& other = window->source->grain();
      scan.grain.held_bytes += other.held_bytes;
      scan.grain.overhead_bytes = SaturatingAdd(scan.grain.overhead_bytes, other.overhead_bytes);
      scan.grain.is_remote |= other.is_remote;
      scan.grain.overlaps |= other.overlaps;
    }
  }
  return scan;
}

}  // namespace

std::optional<Dims> Member::PositionIn(const Dims& position) const {
  if (cells.empty()) return position;
  Dims own(grid->counts.size(), 0);
  for (size_t along = 0; along < cells.size(); ++along) {
    const auto found = std::ranges::lower_bound(cells[along], position[along]);
    if (found == cells[along].end() || *found != position[along]) return std::nullopt;
    if (axes[along] >= 0) own[axes[along]] = found - cells[along].begin();
  }
  return own;
}

int64_t Member::blocks_per_band() const {
  int64_t blocks = 1;
  for (size_t axis = 0; reader.program != nullptr && axis < grid->counts.size(); ++axis) {
    if (reader.program->plan.reduced[axis]) blocks *= grid->counts[axis];
  }
  return blocks;
}

bool Member::is_served() const {
  const Dims alignment = reader.alignment();
  for (size_t axis = 0; axis < alignment.size(); ++axis) {
    const auto is_amiss = [&](int64_t cut) { return cut % alignment[axis] != 0; };
    if (std::any_of(grid->cuts[axis].begin(), grid->cuts[axis].end() - 1, is_amiss)) return false;
  }
  return !reader.needs_whole_groups || splits_labels || blocks_per_band() == 1;
}

Scan Scan::Whole(Reader reader) {
  const bool takes_passes = reader.needs_whole_groups && reader.program->make_passes != nullptr;
  Scan scan = {.kind = takes_passes ? Kind::kPasses : Kind::kInPlace,
               .grid = std::make_shared<const Grid>(Grid::Whole(reader.shape()))};
  scan.members.push_back({std::move(reader), scan.grid});
  return scan;
}

const Reader& LeaderOf(std::span<const Reader> readers) {
  return *std::ranges::max_element(readers, {}, [](const Reader& reader) {
    return std::tuple(reader.needs_whole_groups, reader.program != nullptr, AllStateBytes(reader));
  });
}

absl::StatusOr<Scan> CutScan(const SharedRead& shared, const GridLimits& limits, bool only_main) {
  if (ElementCount(shared.readers[0].shape()) == 0) return Scan::Whole(shared.readers[0]);
  if (const auto contraction = ContractionOf(LeaderOf(shared.readers))) {
    return CutContraction(shared.readers, *contraction, limits);
  }
  const bool has_frame = shared.source != nullptr && shared.readers.size() > 1;
  return has_frame ? CutFrame(shared, limits) : CutAlike(shared, limits, only_main);
}

}  // namespace tenfold::planner
