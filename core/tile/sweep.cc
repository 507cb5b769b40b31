#include "tenfold/core/tile/sweep.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "tenfold/core/exec/merge_tree.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tile/block_reader.h"
#include "tenfold/core/tile/contraction_sweep.h"
#include "tenfold/core/tile/labelled_update.h"
#include "tenfold/core/tile/sweep_tasks.h"

namespace tenfold::engine {
namespace {

using graph::TileRequest;

// From this many labels on, a row's states are adjacent: see LabelLayout::by_group. They are more
// than a tile has rows, so the sink also gets longer runs of them.
constexpr int64_t kLeastLabelsByGroup = 256;

constexpr int64_t kBytesPerStopCheck = 1 << 20;  // Under a millisecond of work, as a rule.

// Kept between calls, so that small reductions allocate little.
struct ThreadScratch {
  BlockReader::Scratch reading;
  UpdateScratch update;
  int64_t bytes_since_stop_check = 0;
  int64_t unreported_elements = 0;
};

ThreadScratch& Scratch() {
  thread_local ThreadScratch scratch;
  return scratch;
}

bool HasWholeGroups(const Plan& plan, const Dims& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (plan.reduced[axis] && shape[axis] != plan.shape[axis]) return false;
  }
  return true;
}

// A strip is the groups of one tile, with all their positions in the block. A task reduces some
// whole strips. If strips are too few to share out, a task takes a part of one strip's positions,
// and the parts' states are merged; or a range of one strip's labels, which needs no merge.
class Sweeper {
 public:
  Sweeper(const Program& program, const Operands& block, const Dims& origin, const Dims* sink_steps,
          const Context& context, Sink sink)
      : program_(program),
        context_(context),
        reader_(program, block),
        tiling_(MakeTiling(program, reader_.load(), origin, sink_steps)),
        is_whole_(program.only_finishes && HasWholeGroups(program.plan, block.shape()) &&
                  tiles_per_strip_ == 1 && tiling_.fold == 1),
        tasks_(context),
        sink_(sink) {}

  absl::Status Run() {
    if (strips_ == 0) return absl::OkStatus();
    const int64_t strip_bytes =
        SaturatingMultiply(tiling_.groups.step * program_.working_size,
                           std::max(tiling_.positions.total, kElementsPerState * labels_));
    const int64_t block_bytes = SaturatingMultiply(strip_bytes, strips_);
    const int64_t task_bytes =
        std::max(std::min(block_bytes / kTasksPerBlock, kMostTaskBytes),
                 std::clamp(block_bytes / kTasksPerSmallBlock, kLeastTaskBytes, kAmpleTaskBytes));
    if (const int64_t parts = PartsPerStrip(strip_bytes, task_bytes); parts > 1) {
      RunTasks(strips_ * parts,
               [&](int64_t task) { return ReducePart(task / parts, task % parts, parts); });
    } else if (const int64_t ranges = std::min(ThreadsPerStrip(), MostLabelRanges(labels_));
               ranges > 1) {
      const Cuts labels = {labels_, labels_, simd::CeilDiv(labels_, ranges)};
      RunTasks(strips_ * ranges, [&](int64_t task) {
        return ReduceStrips({task / ranges, 1}, labels.At(task % ranges));
      });
    } else {
      const Cuts strips = {strips_, strips_, std::max<int64_t>(task_bytes / strip_bytes, 1)};
      RunTasks(strips.count(),
               [&](int64_t task) { return ReduceStrips(strips.At(task), {0, labels_}); });
    }
    return tasks_.status();
  }

 private:
  // One task's states. With labels they may be very many, so their growth is bounded.
  struct TaskStates {
    std::unique_ptr<SpillAllowance> allowance;
    ops::Growth* growth;
    StateSet set;
  };

  // How many threads each strip should keep busy. The bits of an inexact result must not depend on
  // the number of threads, so such a program is always cut for two.
  [[nodiscard]] int64_t ThreadsPerStrip() const {
    return simd::CeilDiv(program_.is_exact ? context_.threads() : 2, strips_);
  }

  // A power of two.
  [[nodiscard]] int64_t PartsPerStrip(int64_t strip_bytes, int64_t task_bytes) const {
    constexpr int64_t kStateBytesPerElementByte = 64;  // Larger states than that need deeper parts.
    const int64_t bytes_per_depth =
        tiling_.groups.step * tiling_.fold * labels_ *
        std::max(program_.working_size, program_.bytes_per_group / kStateBytesPerElementByte);
    const int64_t threads = program_.plan.labels ? ThreadsPerStrip() : 1;
    const int64_t least_depth = threads > 1 ? kLeastLabelledPartDepth : kLeastPartDepth;
    const int64_t part_bytes = std::max(
        task_bytes, std::clamp(strip_bytes / std::max<int64_t>(threads, 2),
                               least_depth * bytes_per_depth, kAmplePartDepth * bytes_per_depth));
    const int64_t parts = std::min(strip_bytes / part_bytes, tiles_per_strip_);
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(parts)));
  }

  [[nodiscard]] LabelLayout LayoutOf(int64_t strip, Range labels) const {
    return {labels, tiling_.groups.At(strip).count,
            tiling_.by_rows && labels.count >= kLeastLabelsByGroup};
  }

  [[nodiscard]] TaskStates NewStates(int64_t labels) {
    const int64_t count = tiling_.groups.step * tiling_.fold * labels;
    if (!program_.plan.labels) return {nullptr, &unbounded_, {program_, count, unbounded_}};
    // LabelledStrip has spare states for one more label.
    auto allowance = std::make_unique<SpillAllowance>(
        (count + tiling_.groups.step) * program_.most_growth.per_group, *program_.spill_grants,
        context_);
    ops::Growth& growth = allowance->growth();
    return {std::move(allowance), &growth, {program_, count, growth}};
  }

  absl::Status ReduceStrips(Range strips, Range labels) {
    TaskStates states = NewStates(labels.count);
    for (int64_t strip = strips.first; strip < strips.first + strips.count; ++strip) {
      const LabelLayout layout = LayoutOf(strip, labels);
      if (strip > strips.first && !FirstTileRestarts()) {
        states.set.Clear(layout.size() * tiling_.fold);
      }
      TENFOLD_RETURN_IF_ERROR(ReduceTiles(strip, {0, tiles_per_strip_}, layout, states));
      TENFOLD_RETURN_IF_ERROR(Deliver(states, strip, layout));
    }
    return absl::OkStatus();
  }

  // The parts come of halving the strip again and again, and are merged in that same tree.
  absl::Status ReducePart(int64_t strip, int64_t part, int64_t parts) {
    Range tiles = {0, tiles_per_strip_};
    for (int64_t bit = parts / 2; bit > 0; bit /= 2) {
      const int64_t half = tiles.count / 2;
      tiles = (part & bit) == 0 ? Range{tiles.first, half}
                                : Range{tiles.first + half, tiles.count - half};
    }
    const LabelLayout layout = LayoutOf(strip, {0, labels_});
    TaskStates states = NewStates(labels_);
    TENFOLD_RETURN_IF_ERROR(ReduceTiles(strip, tiles, layout, states));
    std::optional<TaskStates> whole =
        parts_.Add(strip, part, parts, std::move(states), [&](TaskStates& left, TaskStates& right) {
          left.set.Merge(right.set, {0, 0, 1, layout.size() * tiling_.fold, /*follows=*/true});
          if (right.growth->refused) left.growth->refused = true;
        });
    return whole ? Deliver(*whole, strip, layout) : absl::OkStatus();
  }

  // Folded columns are merged into the first of each group. The sink then takes the states that are
  // adjacent: a label's groups, or a group's labels.
  absl::Status Deliver(TaskStates& states, int64_t strip, const LabelLayout& layout) const {
    TENFOLD_RETURN_IF_ERROR(states.growth->status());
    const Range groups = tiling_.groups.At(strip);
    for (int64_t slot = 1; slot < tiling_.fold; ++slot) {
      states.set.Merge(states.set, {slot * groups.count, 0, 1, groups.count});
    }
    const auto [first_label, labels] = layout.labels;
    const int64_t step = tiling_.sink_label_step;
    if (labels == 1 || (groups.count > 1 && !layout.by_group)) {
      for (int64_t label = 0; label < labels; ++label) {
        const Walk places = tiling_.sink_places.MovedBy((first_label + label) * step);
        TENFOLD_RETURN_IF_ERROR(sink_(states.set, layout.At(label, 0), places, groups));
      }
      return absl::OkStatus();
    }
    for (int64_t group = 0; group < groups.count; ++group) {
      Walk places(tiling_.sink_places.At(groups.first + group) + first_label * step);
      places.AddAxis(labels, step);
      for (int64_t label = 0; label < labels; label += simd::kMaxTileGroups) {
        const Range some = {label, std::min(simd::kMaxTileGroups, labels - label)};
        TENFOLD_RETURN_IF_ERROR(sink_(states.set, layout.At(label, group), places, some));
      }
    }
    return absl::OkStatus();
  }

  // Whether a strip's first tile has an element for every state, and so can overwrite them all.
  [[nodiscard]] bool FirstTileRestarts() const {
    return tiling_.fold == 1 && !program_.plan.labels;
  }

  // Precondition: the states are empty, unless the first tile restarts them.
  absl::Status ReduceTiles(int64_t strip_number, Range tiles, const LabelLayout& layout,
                           TaskStates& states) {
    const Range groups = tiling_.groups.At(strip_number);
    ThreadScratch& scratch = Scratch();
    const Strip strip = {
        program_, reader_.format(), tiling_, {&tiling_.places, groups}, scratch.update};
    const int64_t fold = tiling_.fold;
    bool restart = FirstTileRestarts();
    std::optional<LabelledUpdate> labelled;
    if (program_.plan.labels) labelled.emplace(strip, layout, states.set, *states.growth);
    const auto add = [&](const TileRequest& request) -> absl::Status {
      if (request.positions.count == 0) return absl::OkStatus();
      TENFOLD_ASSIGN_OR_RETURN(const ops::Tiles read,
                               reader_.Read(tiling_, request, scratch.reading));
      if (labelled) {
        TENFOLD_ASSIGN_OR_RETURN(const simd::Tile codes,
                                 reader_.ReadLabels(tiling_, request, scratch.reading));
        TENFOLD_RETURN_IF_ERROR(labelled->Add(read, codes, request.positions.first));
        TENFOLD_RETURN_IF_ERROR(states.growth->status());
      } else {
        Update(strip, read, request, is_whole_, std::exchange(restart, false), states.set);
      }
      // Of the tasks that read the same elements for different labels, the first reports them.
      return CountWork(groups.count * request.positions.count, layout.labels.first == 0);
    };
    for (int64_t tile = tiles.first; tile < tiles.first + tiles.count; ++tile) {
      const auto [first, count] = tiling_.positions.At(tile);
      PrefetchAfter(strip_number, tile);
      // Positions that do not fill a folded line make a shorter line.
      const int64_t rest = fold == 1 ? 0 : count % fold;
      TENFOLD_RETURN_IF_ERROR(add({groups, {first, count - rest}, tiling_.by_rows, fold}));
      TENFOLD_RETURN_IF_ERROR(add({groups, {first + count - rest, rest}, false, rest}));
    }
    if (labelled) labelled->Finish();
    return absl::OkStatus();
  }

  // Tells the kernels where the next tile lies, so that they prefetch it as they work on this one.
  void PrefetchAfter(int64_t strip, int64_t tile) const {
    if (++tile == tiles_per_strip_) {
      tile = 0;
      ++strip;
    }
    const auto next_of = [&](std::optional<size_t> number) -> simd::Lookahead::Next {
      if (!number || strip == strips_) return {};
      const TensorView& tensor = *reader_.load().tensors[*number];
      return {graph::MemoryOf(tensor, tiling_.tensors[*number], tiling_.groups.At(strip),
                              tiling_.positions.At(tile)),
              SizeOf(tensor.layout.dtype)};
    };
    simd::Lookahead::OfThisThread().StartTile(next_of(reader_.load().lead),
                                              next_of(reader_.other()),
                                              reader_.load().is_read_once && !program_.plan.labels);
  }

  // Now and then it reports progress and asks whether to stop. Threads share both of those, so
  // doing it for every tile would slow them.
  absl::Status CountWork(int64_t elements, bool is_progress) {
    ThreadScratch& scratch = Scratch();
    if (is_progress) scratch.unreported_elements += elements;
    int64_t& bytes = scratch.bytes_since_stop_check;
    bytes += elements * std::max(program_.working_size, reader_.load().widest_size);
    if (bytes < kBytesPerStopCheck) return absl::OkStatus();
    bytes = 0;
    ReportProgress();
    return tasks_.CheckStop();
  }

  void ReportProgress() const {
    const int64_t elements = std::exchange(Scratch().unreported_elements, 0);
    if (elements > 0 && context_.on_progress) context_.on_progress(elements);
  }

  // Leaves nothing unreported on a thread, which may work for another call next.
  void RunTasks(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) {
    tasks_.ForEach(count, [&](int64_t index) {
      Scratch().unreported_elements = 0;  // Those of a task that threw.
      absl::Status status = task(index);
      ReportProgress();
      return status;
    });
  }

  const Program& program_;
  const Context& context_;
  const BlockReader reader_;
  const Tiling tiling_;
  const int64_t labels_ = program_.plan.labels.value_or(1);
  const int64_t strips_ = tiling_.groups.count();
  const int64_t tiles_per_strip_ = tiling_.positions.count();
  const bool is_whole_;  // As in Batch::is_whole, of every tile.
  Tasks tasks_;
  Sink sink_;
  ops::Growth unbounded_;  // States without labels may grow freely: SweepBytes counts their worst.
  MergeTrees<TaskStates> parts_;
};

// What the matrix product leaves is swept in the ordinary way.
absl::Status SweepAsProduct(const Program& program, const Contraction& contraction,
                            const Operands& block, const Dims& origin, const Dims* sink_steps,
                            const Context& context, Sink sink) {
  const Dims steps =
      sink_steps != nullptr ? *sink_steps : PlaceSteps(program.plan, program.plan.shape);
  const auto place_of = [&](const Dims& index) {
    return std::inner_product(index.begin(), index.end(), steps.begin(), int64_t{0});
  };
  const int64_t first_place = sink_steps != nullptr ? 0 : place_of(origin);
  const bool is_whole = program.only_finishes && HasWholeGroups(program.plan, block.shape());
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<graph::Box> left_over,
                           SweepContraction(program, contraction, block.shape(), is_whole,
                                            first_place, steps, context, sink));
  Context quiet = context;
  quiet.on_progress = nullptr;
  for (const graph::Box& box : left_over) {
    Operands part;
    std::ranges::copy(graph::Slice(block.nodes, box), part.nodes.begin());
    Dims part_origin = origin;
    std::ranges::transform(origin, box.origin, part_origin.begin(), std::plus());
    const auto moved = [&](const StateSet& states, int64_t first, const Walk& places,
                           Range groups) {
      return sink(states, first, places.MovedBy(first_place + place_of(box.origin)), groups);
    };
    TENFOLD_RETURN_IF_ERROR(Sweeper(program, part, part_origin, &steps, quiet, moved).Run());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DeliverAll(const StateSet& states, const Walk& places, int64_t groups, Sink sink) {
  for (int64_t first = 0; first < groups; first += simd::kMaxTileGroups) {
    TENFOLD_RETURN_IF_ERROR(
        sink(states, first, places, {first, std::min(simd::kMaxTileGroups, groups - first)}));
  }
  return absl::OkStatus();
}

absl::Status Sweep(const Program& program, const Operands& block, const Dims& origin,
                   const Dims* sink_steps, const Context& context, Sink sink) {
  if (const std::optional<Contraction> contraction = ContractionOf(program, block)) {
    return SweepAsProduct(program, *contraction, block, origin, sink_steps, context, sink);
  }
  return Sweeper(program, block, origin, sink_steps, context, sink).Run();
}

}  // namespace tenfold::engine
