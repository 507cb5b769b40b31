// Upper bounds on the memory that a sweep takes, for the planner and for admission.
#include <algorithm>
#include <bit>

#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tile/contraction_sweep.h"
#include "tenfold/core/tile/labelled_update.h"
#include "tenfold/core/tile/spill_allowance.h"
#include "tenfold/core/tile/sweep.h"
#include "tenfold/core/tile/sweep_tasks.h"
#include "tenfold/core/tile/tiling.h"

namespace tenfold::engine {
namespace {

using graph::NodePtr;

constexpr int64_t kMostStepBufferBytes = 320 << 10;  // The largest tile of a step, with padding.

// A bound on one thread's tiles and summaries, for a block of so many groups and elements.
int64_t ScratchBytes(const Program& program, const Operands& operands, int64_t groups,
                     int64_t elements) {
  // The kernels' buffers are each a tile or a summary of one. The tests of costs hold these figures
  // against what every op allocates.
  constexpr int64_t kLeastScratch = 256 << 10;
  constexpr int64_t kMostScratch = 4 << 20;
  constexpr int64_t kScratchPerElement = 128;
  const Plan& plan = program.plan;
  // The largest tiles may need a second copy: a wider one of 16-bit floats, or one without NaNs.
  const bool is_copied = (IsFloat(plan.dtype) && SizeOf(plan.dtype) == 2) || plan.missing;
  const int64_t most = kMostScratch * (is_copied ? 2 : 1);
  const int64_t kernels =
      std::min(kLeastScratch + std::min(elements, most) * kScratchPerElement, most);
  // A tile of whole groups may be as large as several others, in the four buffers that selection
  // uses and in each of the evaluator's.
  const int64_t whole_tile =
      plan.group_size <= program.whole_group_size
          ? plan.group_size * std::min(groups, kLeastColumns) * SizeOf(DType::kFloat64)
          : 0;
  return kernels + 4 * whole_tile +
         EvaluatorBytes(operands.nodes, elements) * (whole_tile / kMostStepBufferBytes + 1);
}

}  // namespace

// The bound has two terms: each busy thread's scratch memory, and the sets of states that are alive
// at once. It follows the choices of Sweeper::Run and of MakeTiling, taking the worst of each.
int64_t SweepBytes(const Program& program, const Operands& operands, int threads) {
  const Plan& plan = program.plan;
  const int64_t labels = plan.labels.value_or(1);
  const int64_t groups = labels > 0 ? plan.group_count / labels : 0;
  const int64_t work =
      SaturatingMultiply(groups, std::max(plan.group_size, kElementsPerState * labels));
  const int64_t tasks = SaturatingMultiply(work, program.working_size) / kLeastTaskBytes + 1;
  const int64_t depth = plan.group_size / std::max<int64_t>(labels, 1);
  const int64_t parts = std::min(
      {tasks, std::max(kTasksPerBlock, tasks / (kMostTaskBytes / kLeastTaskBytes)),
       depth / kAmplePartDepth + std::max(plan.labels ? threads : 1, 2),
       std::max<int64_t>(depth / (plan.labels ? kLeastLabelledPartDepth : kLeastPartDepth), 1)});
  const int64_t busy_threads = std::clamp<int64_t>(
      std::min(tasks, SaturatingMultiply(groups, std::max(parts, MostLabelRanges(labels)))), 1,
      std::max(threads, 1));

  // A tile's columns each have a state for every label. Folding may give a group several columns.
  const int64_t widest = std::min(kLongestLineBytes / SizeOf(plan.dtype), simd::kMaxTileGroups);
  const int64_t columns =
      std::min({work, MostGroupsPerTile(program),
                std::clamp(groups, plan.labels ? 1 : kFoldedLineBytes, widest)});
  // A thread holds a set of states for each level of the tree of merges above its part.
  const int64_t levels = std::bit_width(static_cast<uint64_t>(parts));
  // Spills are allocated for up to 64 groups at a time.
  const int64_t elements =
      SaturatingMultiply(columns * (levels + 1), SaturatingAdd(plan.group_size, 64));
  const int64_t scratch = ScratchBytes(program, operands, groups, work);
  if (!plan.labels) {
    const std::optional<Contraction> contraction = ContractionOf(program, operands);
    const int64_t product = contraction ? ContractionBytes(program, *contraction) : 0;
    return SaturatingMultiply(
        busy_threads,
        SaturatingAdd(scratch + product, program.MostBytes(columns * levels, elements)));
  }

  // The ranges of a strip's labels have one set between them, but an allowance for spills each.
  const int64_t states = columns * (labels + 1);
  const int64_t sets = std::min(busy_threads * levels, SaturatingMultiply(groups, parts));
  const int64_t without_spills = program.MostBytes(states, 0);
  const int64_t spills =
      std::min(program.MostBytes(states, elements) - without_spills, SpillAllowance::kBytes);
  return SaturatingAdd(
      SaturatingMultiply(sets, without_spills),
      busy_threads *
          (scratch + LabelledUpdate::MemoryFor(program, columns * labels) + levels * spills));
}

int64_t EvaluatorBytes(std::span<const NodePtr> roots, int64_t elements) {
  // A window stands for the steps that will decode its chunks, which are at most 8.
  int64_t nodes = 0;
  graph::ForEachNode(roots,
                     [&](const NodePtr& node) { nodes += node->window() != nullptr ? 8 : 1; });
  if (nodes <= 1) return 0;
  // A step's buffer is used again once its readers have run, which leaves at most half in use.
  const int64_t buffers = std::min<int64_t>(nodes, 4 + nodes / 2);
  // In a small tile, padding may give each element a cache line.
  return buffers *
         std::min(kMostStepBufferBytes, 4096 + std::min(elements, kMostStepBufferBytes) * 64);
}

}  // namespace tenfold::engine
