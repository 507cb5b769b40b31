#include "tenfold/core/engine/sweep.h"

#include <optional>

#include "tenfold/core/engine/tasks.h"
#include "tenfold/core/engine/tile_reader.h"
#include "tenfold/core/plan/mask.h"
#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::engine {
namespace {

// A task is enough work to be worth handing to another thread, and otherwise 1/128 of the block.
constexpr int64_t kLeastTaskBytes = 256 << 10;
constexpr int64_t kAmpleTaskBytes = 1 << 20;
constexpr int64_t kAmplePartLines = 768;
constexpr int64_t kTasksPerBlock = 128;
constexpr int64_t kBytesPerStopCheck = 1 << 20;

// Kept between calls, so that small reductions allocate little. No task holds it while it waits.
struct ThreadScratch {
  TileReader values;
  TileReader mask;
  ops::Workspace workspace;
  int64_t bytes_since_stop_check = 0;
};

ThreadScratch& Scratch() {
  thread_local ThreadScratch scratch;
  return scratch;
}

class Sweeper {
 public:
  Sweeper(const Program& program, const Input& block, const Dims& origin, const Context& context,
          Sink sink)
      : program_(program),
        block_(block),
        tiling_(MakeTiling(program, block.values.layout, block.mask ? &block.mask->layout : nullptr,
                           origin)),
        tasks_(context),
        sink_(sink) {}

  // Tasks take whole strips of groups, unless strips are too few and long to share out that way.
  absl::Status Run() {
    if (strips_ == 0) return absl::OkStatus();
    const int64_t width = tiling_.groups.step;
    // A group costs as much as a few elements even if it has none.
    const int64_t strip_bytes = SaturatingMultiply(width * program_.working_size,
                                                   std::max<int64_t>(tiling_.positions.total, 4));
    const int64_t block_bytes = SaturatingMultiply(strip_bytes, strips_);
    const int64_t task_bytes =
        std::max(block_bytes / kTasksPerBlock,
                 std::clamp(block_bytes / 8, kLeastTaskBytes, kAmpleTaskBytes));
    // Each part of a strip ends in a merge, which should count little beside its work. It may
    // count more where that lets a second thread help.
    const int64_t line_bytes = width * tiling_.fold * program_.working_size;
    const int64_t part_bytes = std::max(
        task_bytes, std::clamp(strip_bytes / 2, 64 * line_bytes, kAmplePartLines * line_bytes));
    const int64_t parts = std::min(strip_bytes / part_bytes, tiles_per_strip_);
    const int64_t strips_per_task = std::max<int64_t>(task_bytes / strip_bytes, 1);
    tasks_.ForEach(simd::CeilDiv(strips_, strips_per_task), [&](int64_t task) {
      const int64_t first = task * strips_per_task;
      return ReduceStrips({first, std::min(strips_per_task, strips_ - first)}, parts);
    });
    return tasks_.status();
  }

 private:
  [[nodiscard]] StateSet NewStates() {
    return {program_, tiling_.groups.step * tiling_.fold, growth_};
  }

  absl::Status ReduceStrips(Range strips, int64_t parts) {
    StateSet states = NewStates();
    for (int64_t strip = strips.first; strip < strips.first + strips.count; ++strip) {
      const Range groups = tiling_.groups.At(strip);
      TENFOLD_RETURN_IF_ERROR(ReduceParts(strip, {0, tiles_per_strip_}, parts, states));
      // Folded columns are merged into the first of each group.
      for (int64_t slot = 1; slot < tiling_.fold; ++slot) {
        states.Merge(states, {slot * groups.count, 0, 1, groups.count});
      }
      states.Flush(groups.count);
      TENFOLD_RETURN_IF_ERROR(sink_(states, tiling_.places, groups));
    }
    return absl::OkStatus();
  }

  // Halves merge in a fixed tree, whichever threads run them.
  absl::Status ReduceParts(int64_t strip, Range tiles, int64_t parts, StateSet& states) {
    if (parts <= 1) return ReduceTiles(strip, tiles, states);
    const int64_t half = tiles.count / 2;
    std::optional<StateSet> second;
    tasks_.ForEach(2, [&](int64_t side) {
      if (side == 0) return ReduceParts(strip, {tiles.first, half}, parts / 2, states);
      return ReduceParts(strip, {tiles.first + half, tiles.count - half}, parts / 2,
                         second.emplace(NewStates()));
    });
    TENFOLD_RETURN_IF_ERROR(tasks_.status());
    states.Merge(*second, {0, 0, 1, tiling_.groups.At(strip).count * tiling_.fold});
    return absl::OkStatus();
  }

  // Replaces what `states` held.
  absl::Status ReduceTiles(int64_t strip, Range tiles, StateSet& states) {
    const Range groups = tiling_.groups.At(strip);
    const int64_t fold = tiling_.fold;
    bool restart = fold == 1;
    if (!restart) states.Clear(groups.count * fold);
    for (int64_t tile = tiles.first; tile < tiles.first + tiles.count; ++tile) {
      const Range positions = tiling_.positions.At(tile);
      LookPast(strip, tile);
      // Positions that do not fill a folded line make a shorter one.
      const int64_t rest = fold == 1 ? 0 : positions.count % fold;
      const int64_t whole = positions.count - rest;
      if (whole > 0) {
        TENFOLD_RETURN_IF_ERROR(
            Add({groups, {positions.first, whole}, tiling_.by_rows, fold}, restart, states));
      }
      if (rest > 0) {
        TENFOLD_RETURN_IF_ERROR(
            Add({groups, {positions.first + whole, rest}, false, rest}, false, states));
      }
      restart = false;
    }
    return absl::OkStatus();
  }

  void LookPast(int64_t strip, int64_t tile) const {
    if (++tile == tiles_per_strip_) {
      tile = 0;
      ++strip;
    }
    simd::Tile next;
    if (strip < strips_) {
      next = MemoryOf(block_.values, tiling_.values, tiling_.groups.At(strip),
                      tiling_.positions.At(tile));
    }
    simd::Lookahead::OfThisThread().StartTile(next, SizeOf(program_.plan.dtype));
  }

  absl::Status Add(const TileRequest& request, bool restart, StateSet& states) {
    ThreadScratch& scratch = Scratch();
    TENFOLD_ASSIGN_OR_RETURN(const simd::Tile tile,
                             scratch.values.Read(block_.values, tiling_.values, request));
    std::optional<simd::Tile> mask;
    if (block_.mask) {
      TENFOLD_ASSIGN_OR_RETURN(mask, scratch.mask.Read(*block_.mask, tiling_.mask, request));
    }
    ops::Batch batch(
        program_.plan.dtype, tile, mask, program_.missing,
        {&tiling_.indices, request.positions.first, request.fold, request.groups.count},
        program_.only_rounds && tiles_per_strip_ == 1 && tiling_.fold == 1, scratch.workspace);
    states.Update(batch, restart);

    scratch.bytes_since_stop_check += tile.lines * tile.length * program_.working_size;
    if (scratch.bytes_since_stop_check < kBytesPerStopCheck) return absl::OkStatus();
    scratch.bytes_since_stop_check = 0;
    return tasks_.CheckStop();
  }

  const Program& program_;
  const Input& block_;
  const Tiling tiling_;
  const int64_t strips_ = tiling_.groups.count();
  const int64_t tiles_per_strip_ = tiling_.positions.count();
  Tasks tasks_;
  Sink sink_;
  ops::Growth growth_;  // Without a limit: SweepBytes allows for the most.
};

}  // namespace

absl::Status CheckView(const TensorView& view, std::string_view field) {
  return CheckLayout(view.layout, view.bytes != nullptr ? view.bytes->size() : 0, field);
}

absl::StatusOr<Input> CheckInput(const Plan& plan, Input input) {
  TENFOLD_RETURN_IF_ERROR(CheckView(input.values, "tensor"));
  if (!input.mask) return input;
  if (!plan.missing) {
    return InvalidField("mask", "a mask needs missing data to be on; set spec.missing");
  }
  TENFOLD_ASSIGN_OR_RETURN(input.mask, BroadcastMask(*input.mask, input.values.layout.shape));
  return input;
}

absl::Status Sweep(const Program& program, const Input& block, const Dims& origin,
                   const Context& context, Sink sink) {
  TENFOLD_ASSIGN_OR_RETURN(const Input checked, CheckInput(program.plan, block));
  return Sweeper(program, checked, origin, context, sink).Run();
}

int64_t SweepBytes(const Program& program, int threads) {
  constexpr int64_t kLeastScratch = 256 << 10;
  constexpr int64_t kMostScratch = 4 << 20;
  constexpr int64_t kScratchPerElement = 128;
  const Plan& plan = program.plan;
  const int64_t work = SaturatingMultiply(plan.group_count, std::max<int64_t>(plan.group_size, 4));
  const int64_t tasks = SaturatingMultiply(work, program.working_size) / kLeastTaskBytes + 1;
  // A thread holds a set of states for each level of the tree of merges above it.
  const int64_t parts = std::min({tasks, kTasksPerBlock, plan.group_size / kAmplePartLines + 2});
  const int64_t sets = std::bit_width(static_cast<uint64_t>(parts));
  const GroupCost cost = CostPerGroup(program);
  // The largest tiles may need a second copy: a wider one of 16-bit floats, or one without NaNs.
  const bool is_copied = (IsFloat(plan.dtype) && SizeOf(plan.dtype) == 2) ||
                         (program.reads_once && program.missing.only_nan);
  const int64_t most = kMostScratch * (is_copied ? 2 : 1);
  const int64_t scratch = std::min(kLeastScratch + std::min(work, most) * kScratchPerElement, most);
  const int64_t widest = std::min(kLoneLineBytes / SizeOf(plan.dtype), simd::kMaxTileGroups);
  const int64_t columns = std::min(work, std::clamp(plan.group_count, kFoldedLineBytes, widest));
  const int64_t states = sets * columns * (cost.bytes + cost.most_growth);
  return std::min<int64_t>(threads, tasks) * (scratch + states);
}

}  // namespace tenfold::engine
