#include "tenfold/core/planner/cost.h"

#include <bit>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/contraction_scan.h"
#include "tenfold/core/planner/memory_order.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tile/sweep.h"

namespace tenfold::planner {
namespace {

// A slab's states are worth this much, since each set has a few kilobytes of its own.
constexpr int64_t kLeastSlabBytes = 32 << 10;
constexpr int64_t kSlabOverheadBytes = 4 << 10;

int64_t Saturated(double bytes) {
  return bytes < 0x1p62 ? static_cast<int64_t>(bytes) : kSaturated;
}

int64_t GroupsPerBand(const Member& member) {
  int64_t groups = 1;
  for (size_t axis = 0; axis < member.grid->extents.size(); ++axis) {
    if (!member.reader.program->plan.reduced[axis]) groups *= member.grid->extents[axis];
  }
  return groups;
}

// For each element of a block.
int64_t CopiedBytes(const Scan& scan, const Member& member) {
  int64_t leaves = 0;
  graph::ForEachNode(member.reader.arrays, [&](const graph::NodePtr& node) {
    leaves += node->step() == nullptr ? 1 : 0;
  });
  int64_t each = scan.grain.held_bytes;
  for (const TensorView* tensor : LargeTensorsOf(member.reader.arrays)) {
    each += SizeOf(tensor->layout.dtype);
  }
  // Any leaf may have to be copied into the order of another, and all of them into that of labels.
  const bool is_sorted = member.splits_labels && !member.reader.labels->are_runs();
  return each * ((leaves > 1 ? 1 : 0) + (is_sorted || !scan.reordering.empty() ? 1 : 0));
}

// For a block that is reduced as an input of its own, and whose result is then copied into place.
int64_t OwnInputBytes(const Plan& plan, const engine::Operands& operands, int threads,
                      const Context& context) {
  constexpr int64_t kWholeTileBytes = 8 << 20;  // A shorter slice may be selected from one tile.
  const engine::Program program(plan, /*only_finishes=*/true);
  const int64_t bytes =
      SaturatingAdd(engine::SweepBytes(program, operands, threads), ResultBytes(plan));
  if (program.make_passes == nullptr) return bytes;
  return SaturatingAdd(bytes, PassesBytes(program, {}, context) + threads * kWholeTileBytes);
}

int64_t MemberBytes(const Scan& scan, const Member& member, int threads, const Context& context) {
  const Reader& reader = member.reader;
  if (reader.program == nullptr) {
    constexpr int64_t kGatheringBytes = 256 << 10;
    return kGatheringBytes + reader.sink->working_bytes() +
           engine::EvaluatorBytes(reader.arrays, ElementCount(reader.shape()));
  }
  engine::Operands operands;
  std::ranges::copy(reader.arrays, operands.nodes.begin());
  const Plan& plan = reader.program->plan;
  Dims shape = member.grid->extents;
  const int64_t codes = reader.labels != nullptr ? shape[reader.labels->axis()] * 32 : 0;
  if (member.splits_labels) {
    shape[reader.labels->axis()] = reader.labels->largest_group();
    return SaturatingAdd(
        codes, OwnInputBytes(PlanOfBlock(plan, shape, false), operands, threads, context));
  }
  if (scan.kind == Scan::Kind::kBlocks && reader.needs_whole_groups &&
      reader.program->make_passes != nullptr) {
    return SaturatingAdd(codes,
                         OwnInputBytes(PlanOfBlock(plan, shape, true), operands, threads, context));
  }
  return SaturatingAdd(codes, engine::SweepBytes(*reader.program, operands, threads));
}

}  // namespace

int64_t BlockBytes(const Scan& scan) {
  if (scan.kind != Scan::Kind::kBlocks) return 0;
  if (scan.is_contraction) return ContractedBlockBytes(scan);
  int64_t copied = 0;
  for (const Member& member : scan.members) copied = std::max(copied, CopiedBytes(scan, member));
  return SaturatingMultiply(ElementCount(scan.grid->extents), scan.grain.held_bytes + copied);
}

// Members take a block one after another.
int64_t TaskBytes(const Scan& scan, int threads, const Context& context) {
  int64_t most = 0;
  for (const Member& member : scan.members) {
    most = std::max(most, MemberBytes(scan, member, threads, context));
  }
  return SaturatingAdd(SaturatingAdd(BlockBytes(scan), scan.grain.overhead_bytes), most);
}

int64_t QueuedBytes(const Scan& scan) {
  int64_t bytes = 0;
  for (const Member& member : scan.members) {
    if (member.reader.sink == nullptr) continue;
    bytes = SaturatingAdd(bytes, member.reader.sink->QueuedBytes(member.grid->extents));
  }
  return bytes;
}

int64_t FetchedBytes(const Scan& scan) {
  if (!scan.grain.is_remote) return 0;
  if (scan.is_contraction) return std::max<int64_t>(ContractedBlockBytes(scan), 1);
  const auto elements = static_cast<double>(ElementCount(scan.grid->extents));
  double each = scan.grain.decoded_bytes;
  for (const Member& member : scan.members) {  // Reordering copies tensors as a block is asked for.
    if (scan.reordering.empty()) break;
    for (const TensorView* tensor : LargeTensorsOf(member.reader.arrays)) {
      const double share = static_cast<double>(graph::DistinctBytes(tensor->layout)) /
                           static_cast<double>(ElementCount(tensor->layout.shape));
      if (tensor->layout.strides[scan.reordered_axis] != 0) each += share;
    }
  }
  return std::max<int64_t>(Saturated(elements * each), 1);
}

// Each thread's block, and the one before them all. A block may have parts of two chunks more.
int64_t RecentChunkBytes(const Scan& scan, int threads) {
  if (!scan.grain.overlaps || scan.grain.storage == nullptr || scan.kind != Scan::Kind::kBlocks)
    return 0;
  const double block =
      scan.is_contraction
          ? static_cast<double>(ContractedBlockBytes(scan))
          : static_cast<double>(ElementCount(scan.grid->extents)) *
                std::min(scan.grain.decoded_bytes, static_cast<double>(scan.grain.held_bytes));
  const auto chunk = static_cast<double>(scan.grain.storage->grain().overhead_bytes);
  return Saturated((block + 2 * chunk) *
                   static_cast<double>(std::min<int64_t>(threads + 1, scan.grid->size())));
}

int64_t LabelsPerSlab(const Member& member) {
  const engine::Program& program = *member.reader.program;
  const int64_t labels = std::max<int64_t>(program.plan.labels.value_or(1), 1);
  if (member.reader.labels == nullptr) return labels;
  const int64_t bytes = SaturatingMultiply(GroupsPerBand(member), program.bytes_per_group);
  return std::clamp<int64_t>(kLeastSlabBytes / std::max<int64_t>(bytes, 1), 1, labels);
}

// A band is open from its first block to its last. Each thread may be in a band of its own, and the
// bands that differ only on axes inside a reduced one are all open at once.
int64_t LastingBytes(const Member& member, int threads) {
  const int64_t blocks = member.blocks_per_band();
  if (blocks == 1 || member.splits_labels) return 0;
  const Grid& grid = *member.grid;
  const engine::Program& program = *member.reader.program;
  const auto outermost = std::ranges::find_if(grid.order, [&](int64_t axis) {
    return program.plan.reduced[axis] && grid.counts[axis] > 1;
  });
  int64_t interleaved = 1;
  for (auto axis = outermost; axis != grid.order.end(); ++axis) {
    if (!program.plan.reduced[*axis]) interleaved *= grid.counts[*axis];
  }
  const auto bands = static_cast<double>(std::min(grid.size() / blocks, interleaved + threads));

  const int64_t per_slab = LabelsPerSlab(member);
  int64_t slabs = simd::CeilDiv(program.plan.labels.value_or(1), per_slab);
  int64_t slabs_per_block = slabs;
  if (const AxisLabels* labels = member.reader.labels.get()) {
    slabs_per_block = std::min(slabs, member.most_labels_per_block);
    // A slab of several labels may stay open between them.
    if (std::cmp_equal(*outermost, labels->axis()) && per_slab == 1) {
      slabs = std::min(slabs, labels->most_open() + threads * slabs_per_block + 1);
    }
  }
  double sets = bands * static_cast<double>(slabs);
  if (!program.is_exact) {  // Each thread leaves a set on each level of a tree of merges.
    sets = (sets + static_cast<double>(threads * slabs_per_block)) *
           static_cast<double>(std::bit_width(static_cast<uint64_t>(blocks)));
  }
  const double set_bytes = static_cast<double>(GroupsPerBand(member)) *
                           static_cast<double>(per_slab) *
                           static_cast<double>(program.bytes_per_group);
  return Saturated(sets * (set_bytes + kSlabOverheadBytes) + 4 * kSlabOverheadBytes);
}

std::shared_ptr<ops::Passes> PassesFor(const engine::Program& program,
                                       std::span<const graph::NodePtr> arrays,
                                       const Context& context) {
  const bool is_slow = !graph::WindowsOf(arrays).empty();
  const int64_t bytes = context.memory_bytes / 2;
  // An input in memory is cut into boxes for free, so a little memory serves. But no cut separates
  // labels, so those that do not fit cost more passes.
  const bool needs_room = is_slow || program.plan.labels.value_or(1) >= ops::kManyLabels;
  return program.make_passes(
      program.plan, {needs_room ? bytes : std::min(bytes, context.block_bytes), is_slow, bytes});
}

int64_t PassesBytes(const engine::Program& program, std::span<const graph::NodePtr> arrays,
                    const Context& context) {
  const std::shared_ptr<ops::Passes> passes = PassesFor(program, arrays, context);
  return passes->BytesFor(std::min(program.plan.group_count, passes->most_groups()));
}

Context ContextOfPasses(Context context) {
  context.memory_bytes /= 2;
  context.spill_directory = {};
  return context;
}

ChunkCount CountChunks(const graph::Window& window, const Grid& grid, bool is_exact) {
  constexpr int64_t kMostWalked = int64_t{1} << 20;
  ChunkCount count;
  for (size_t axis = 0; axis < grid.cuts.size(); ++axis) {
    const std::vector<int64_t>& cuts = grid.cuts[axis];
    if (!graph::SourceAxis(window, axis)) count.decoded *= static_cast<double>(grid.counts[axis]);
    const int64_t extent = graph::ChunkExtent(window, axis);
    if (extent == 0) continue;
    int64_t chunks = simd::CeilDiv(cuts.back(), extent);
    if (is_exact && extent > 1 && chunks <= kMostWalked) {
      chunks = 0;
      for (Range chunk; chunk.first + chunk.count < cuts.back(); ++chunks) {
        chunk = graph::ChunkAt(window, axis, chunk.first + chunk.count);
      }
    }
    const int64_t split =
        extent == 1 ? 0 : std::count_if(cuts.begin() + 1, cuts.end() - 1, [&](int64_t cut) {
          return graph::ChunkAt(window, axis, cut).first != cut;
        });
    count.distinct *= static_cast<double>(chunks);
    count.decoded *= static_cast<double>(chunks + split);
  }
  return count;
}

}  // namespace tenfold::planner
