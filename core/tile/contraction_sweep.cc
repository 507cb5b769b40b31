// The groups are cut into tiles of rows by columns, and a task multiplies a run of one tile's
// panels. If the block has whole groups, a first pass may be inexact. Its error bounds settle the
// rounding of nearly every result, and a second pass makes the sums of the others exact. Any other
// block has one exact pass, so its states merge like those of an ordinary sweep.
#include "tenfold/core/tile/contraction_sweep.h"

#include <cstring>
#include <map>

#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tile/contraction_tile.h"

namespace tenfold::engine {
namespace {

using graph::Box;

// A tile's sums, and a panel of its columns, stay in the second-level cache.
constexpr int64_t kMostTileSums = 24 << 10;
constexpr int64_t kMostTileRows = 512;
constexpr int64_t kMostTileColumns = 128;
static_assert(kMostTileColumns <= simd::kMostPanelLanes);
constexpr int64_t kMostColumnPanelBytes = 4 << 20;  // With every slice that they might need.
// A task has enough products to be worth a thread, and few enough to leave other calls their turn.
constexpr int64_t kLeastTaskProducts = 1 << 21;
constexpr int64_t kMostTaskProducts = 1 << 28;
constexpr int64_t kTasksPerThread = 8;

// How many sums may need a part for each group. Presence is a factor only where there is a mask.
int SumsForEachGroup(const Program& program, const Contraction& contraction) {
  const auto varies = [&](simd::Sum sum, const Contraction::Side& side) {
    return PowersOf(sum, program.plan, side) != Powers() ||
           side.operands.nodes[Operands::kMask] != nullptr;
  };
  int count = contraction.columns.operands.nodes[Operands::kMask] != nullptr ? 1 : 0;  // Counts.
  for (uint8_t index = 0; index < simd::kSumCount; ++index) {
    const auto sum = static_cast<simd::Sum>(index);
    const bool is_kept = (KeptSums(program) >> index & 1) != 0;
    count += is_kept && varies(sum, contraction.rows) && varies(sum, contraction.columns) ? 1 : 0;
  }
  return std::max(count, 1);
}

// The most groups, rows and columns of a tile.
struct TileLimits {
  TileLimits(const Program& program, const Contraction& contraction)
      : sums(SumsForEachGroup(program, contraction)),
        groups(std::max(kMostTileSums / sums, kMostTileColumns * kMostTileColumns / 2)) {
    while (columns > kStripRows &&
           SideReader::BytesFor(program.plan, contraction.columns, KeptSums(program), columns) >
               kMostColumnPanelBytes) {
      columns -= kStripRows;
    }
    while (columns * columns > groups) columns -= kStripRows;
  }

  [[nodiscard]] int64_t RowsBeside(int64_t tile_columns) const {
    return std::min(groups / tile_columns / kStripRows * kStripRows, kMostTileRows);
  }

  int sums;
  int64_t groups;
  int64_t columns = kMostTileColumns;
};

// Cuts some axes of a block into boxes of at most `most` points, the inner axes last.
class AxisCuts {
 public:
  AxisCuts(const Dims& shape, const Dims& axes, int64_t most, int64_t multiple) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const int64_t extent = shape[*axis];
      const int64_t room = most / points_;
      const int64_t even = simd::CeilDiv(extent, simd::CeilDiv(extent, room));
      const int64_t step =
          std::min({simd::RoundUp(even, points_ == 1 ? multiple : 1), room, extent});
      cuts_.emplace_back(*axis, Cuts{extent, extent, step});
      points_ *= step;
      count_ *= cuts_.back().second.count();
    }
  }

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t most_points() const { return points_; }

  // Narrows the box to one cut, and gives its points.
  int64_t Narrow(int64_t number, Box& box) const {
    int64_t points = 1;
    for (const auto& [axis, cuts] : cuts_) {
      const Range range = cuts.At(number % cuts.count());
      number /= cuts.count();
      box.origin[axis] = range.first;
      points *= box.shape[axis] = range.count;
    }
    return points;
  }

 private:
  std::vector<std::pair<int64_t, Cuts>> cuts_;
  int64_t points_ = 1;
  int64_t count_ = 1;
};

bool HaveSameBytes(const simd::Tile& a, const simd::Tile& b, int64_t element_size) {
  if (a.data == b.data && a.pitch == b.pitch) return true;
  for (int64_t line = 0; line < a.lines; ++line) {
    const size_t bytes = a.length * element_size;
    if (std::memcmp(a.data + line * a.pitch, b.data + line * b.pitch, bytes) != 0) return false;
  }
  return true;
}

Accuracy FirstAccuracy(const Plan& plan, bool is_whole) {
  Accuracy accuracy = is_whole ? Accuracy::kRough : Accuracy::kExact;
  for (const OutputPlan& output : plan.outputs) {
    if (output.op == Op::kCount) continue;
    const std::optional<simd::Formula> formula = ops::FormulaOf(output.op, plan);
    if (!formula || IsInteger(output.dtype)) return Accuracy::kExact;
    // A centred sum loses its leading bits, as many as the mean is greater than the spread.
    if (formula->is_centered || ops::GridOf(output.dtype).is_float64()) {
      accuracy = std::max(accuracy, Accuracy::kFine);
    }
  }
  return accuracy;
}

class ContractionSweeper {
 public:
  ContractionSweeper(const Program& program, const Contraction& contraction, const Dims& shape,
                     bool is_whole, int64_t first_place, const Dims& steps, const Context& context,
                     Sink sink)
      : program_(program),
        contraction_(contraction),
        whole_{Dims(shape.size(), 0), shape},
        first_place_(first_place),
        steps_(steps),
        context_(context),
        sink_(sink),
        block_(program, contraction, shape),
        accuracy_(FirstAccuracy(program.plan, is_whole)) {}

  absl::StatusOr<std::vector<Box>> Run() {
    TENFOLD_ASSIGN_OR_RETURN(is_symmetric_, IsSymmetric());
    const TileLimits limits(program_, contraction_);
    const Dims& shape = whole_.shape;
    const AxisCuts batches(shape, BatchAxes(), 1, 1);
    const AxisCuts columns(shape, block_.columns.axes, limits.columns,
                           is_symmetric_ ? kStripRows : simd::kLanePadding);
    const AxisCuts rows(shape, block_.rows.axes,
                        is_symmetric_ ? limits.columns : limits.RowsBeside(columns.most_points()),
                        kStripRows);
    const int64_t tiles = batches.count() * rows.count() * columns.count();
    const int64_t products = rows.most_points() * columns.most_points() * contraction_.depth;
    const int64_t threads = context_.threads();
    const int64_t shared = threads > 1 ? simd::CeilDiv(kTasksPerThread * threads, tiles) : 1;
    const int64_t panels = block_.panels.count();
    const int64_t wanted = std::max({std::min(shared, products / kLeastTaskProducts),
                                     products / kMostTaskProducts, int64_t{1}});
    const Cuts parts = {panels, panels, simd::CeilDiv(panels, wanted)};
    tasks_.ForEach(tiles * parts.count(), [&](int64_t task) {
      Tile tile = {.number = task / parts.count(), .box = whole_};
      const int64_t column = tile.number % columns.count();
      const int64_t row = tile.number / columns.count() % rows.count();
      if (is_symmetric_ && row > column) return absl::OkStatus();
      batches.Narrow(tile.number / columns.count() / rows.count(), tile.box);
      tile.rows = rows.Narrow(row, tile.box);
      tile.columns = columns.Narrow(column, tile.box);
      tile.is_diagonal = is_symmetric_ && row == column;
      return AddPart(tile, parts.At(task % parts.count()), parts.count());
    });
    TENFOLD_RETURN_IF_ERROR(tasks_.status());
    const Lock lock(mutex_);
    return std::move(left_over_);
  }

 private:
  struct Tile {
    int64_t number;
    Box box;
    int64_t rows = 0;
    int64_t columns = 0;
    bool is_diagonal = false;
  };

  // The sums of some of a tile's parts. They are null if any of those could not be added up.
  struct Parts {
    std::unique_ptr<ContractionSums> sums;
    int64_t count = 1;
  };

  [[nodiscard]] Dims BatchAxes() const {
    const AxisSet others =
        contraction_.rows.axes | contraction_.columns.axes | program_.plan.reduced;
    Dims axes;
    for (int64_t axis = 0; axis < std::ssize(whole_.shape); ++axis) {
      if (!others[axis]) axes.push_back(axis);
    }
    return axes;
  }

  // Whether the ops treat a pair's inputs alike, and each side has one, of the same form.
  [[nodiscard]] bool MayBeSymmetric() const {
    const Plan& plan = program_.plan;
    const auto& rows = contraction_.rows.operands.nodes;
    const auto& columns = contraction_.columns.operands.nodes;
    const auto extent = [&](int64_t axis) { return whole_.shape[axis]; };
    const auto is_symmetric = [](const OutputPlan& output) {
      return output.op == Op::kDot || output.op == Op::kCov || output.op == Op::kCorr ||
             output.op == Op::kCosine || output.op == Op::kCount;
    };
    return contraction_.rows.lanes > kStripRows && plan.second == plan.dtype &&
           std::ranges::all_of(plan.outputs, is_symmetric) && rows[Operands::kValues] != nullptr &&
           columns[Operands::kSecond] != nullptr && rows[Operands::kWeights] == nullptr &&
           (VaryingAxes(columns[Operands::kWeights]) & contraction_.columns.axes).none() &&
           (rows[Operands::kMask] == nullptr) == (columns[Operands::kMask] == nullptr) &&
           std::ranges::equal(block_.rows.axes, block_.columns.axes, {}, extent, extent);
  }

  // The elements themselves are compared, since a request may bring two copies of one array.
  absl::StatusOr<bool> IsSymmetric() {
    if (!MayBeSymmetric()) return false;
    const AxisCuts batches(whole_.shape, BatchAxes(), 1, 1);
    const Cuts lanes = {contraction_.rows.lanes, contraction_.rows.lanes, kMostTileColumns};
    std::atomic<bool> differ = false;
    tasks_.ForEach(batches.count() * lanes.count(), [&](int64_t task) -> absl::Status {
      Box box = whole_;
      batches.Narrow(task / lanes.count(), box);
      const auto of_rows = block_.rows.AddressingOf(box);
      const auto of_columns = block_.columns.AddressingOf(box);
      const bool by_rows = of_rows[block_.rows.lead_index].positions.step() == 1;
      std::array<graph::Evaluator::Scratch, 2> scratch;
      const auto are_same = [&](size_t in_rows, size_t in_columns, int64_t size) {
        return HaveSameBytes(block_.rows.evaluator.TileOf(in_rows, scratch[0]),
                             block_.columns.evaluator.TileOf(in_columns, scratch[1]), size);
      };
      for (int64_t panel = 0; panel < block_.panels.count() && !differ; ++panel) {
        const graph::TileRequest request = {lanes.At(task % lanes.count()), block_.panels.At(panel),
                                            by_rows};
        TENFOLD_RETURN_IF_ERROR(tasks_.CheckStop());
        simd::Lookahead::OfThisThread().StartTile({}, {}, /*read_once=*/false);
        TENFOLD_RETURN_IF_ERROR(block_.rows.evaluator.Run(of_rows, request, scratch[0]));
        TENFOLD_RETURN_IF_ERROR(block_.columns.evaluator.Run(of_columns, request, scratch[1]));
        if (!are_same(Operands::kValues, Operands::kSecond, SizeOf(program_.plan.dtype)) ||
            !are_same(Operands::kMask, Operands::kMask, 1)) {
          differ = true;
        }
      }
      return absl::OkStatus();
    });
    TENFOLD_RETURN_IF_ERROR(tasks_.status());
    return !differ;
  }

  [[nodiscard]] bool HasMirror(const Tile& tile) const {
    return is_symmetric_ && !tile.is_diagonal;
  }

  [[nodiscard]] Box MirrorOf(Box box) const {
    for (size_t i = 0; i < block_.rows.axes.size(); ++i) {
      std::swap(box.origin[block_.rows.axes[i]], box.origin[block_.columns.axes[i]]);
      std::swap(box.shape[block_.rows.axes[i]], box.shape[block_.columns.axes[i]]);
    }
    return box;
  }

  // A part takes in any other of its tile that is waiting, and the one that then has all finishes.
  absl::Status AddPart(const Tile& tile, Range panels, int64_t part_count) {
    Parts parts = {std::make_unique<ContractionSums>(program_, tile.rows, tile.columns)};
    TENFOLD_ASSIGN_OR_RETURN(const bool is_added,
                             TileMultiplier(block_, tile.box, *parts.sums, tasks_)
                                 .Add(panels, accuracy_, tile.is_diagonal));
    if (!is_added) parts.sums = nullptr;
    if (context_.on_progress) {
      const Range last = block_.panels.At(panels.first + panels.count - 1);
      const int64_t depth = last.first + last.count - block_.panels.At(panels.first).first;
      context_.on_progress(tile.rows * tile.columns * depth * (HasMirror(tile) ? 2 : 1));
    }
    while (parts.count < part_count) {
      Lock lock(mutex_);
      const auto waiting = waiting_.extract(tile.number);
      if (waiting.empty()) {
        waiting_.emplace(tile.number, std::move(parts));
        return absl::OkStatus();
      }
      lock.unlock();
      const Parts& other = waiting.mapped();
      parts.count += other.count;
      if (other.sums == nullptr) parts.sums = nullptr;
      if (parts.sums != nullptr) parts.sums->Merge(*other.sums);
    }
    return Finish(tile, parts.sums.get());
  }

  absl::Status Finish(const Tile& tile, ContractionSums* sums) {
    bool is_usable = sums != nullptr && sums->is_usable();
    if (is_usable && tile.is_diagonal) sums->Mirror(simd::kXY);
    if (const Cells open = is_usable ? sums->OpenCells() : Cells(); !open.empty()) {
      TENFOLD_ASSIGN_OR_RETURN(is_usable,
                               TileMultiplier(block_, tile.box, *sums, tasks_).MakeExact(open));
    }
    if (!is_usable) {
      const Lock lock(mutex_);
      left_over_.push_back(tile.box);
      if (HasMirror(tile)) left_over_.push_back(MirrorOf(tile.box));
      return absl::OkStatus();
    }
    TENFOLD_RETURN_IF_ERROR(Deliver(*sums, tile.box, /*is_transposed=*/false));
    return HasMirror(tile) ? Deliver(*sums, MirrorOf(tile.box), /*is_transposed=*/true)
                           : absl::OkStatus();
  }

  [[nodiscard]] absl::Status Deliver(const ContractionSums& sums, const Box& box,
                                     bool is_transposed) const {
    int64_t place = first_place_;
    for (size_t axis = 0; axis < box.origin.size(); ++axis)
      place += box.origin[axis] * steps_[axis];
    Walk places(place);
    for (const SideSource* side : {&block_.columns, &block_.rows}) {
      for (const int64_t axis : side->axes) places.AddAxis(box.shape[axis], steps_[axis]);
    }
    const int64_t count = sums.rows() * sums.columns();
    const Cuts runs = {count, count, std::min(count, ContractionSums::kGroupsAtATime)};
    ops::Growth unbounded;  // ContractionBytes counts their worst.
    StateSet states(program_, runs.step, unbounded);
    for (int64_t run = 0; run < runs.count(); ++run) {
      sums.CopyTo(states, runs.At(run), is_transposed);
      TENFOLD_RETURN_IF_ERROR(sink_(states, 0, places, runs.At(run)));
    }
    return absl::OkStatus();
  }

  const Program& program_;
  const Contraction& contraction_;
  const Box whole_;
  const int64_t first_place_;
  const Dims& steps_;
  const Context& context_;
  const Sink sink_;
  const ContractedBlock block_;
  const Accuracy accuracy_;
  bool is_symmetric_ = false;  // Only the tiles on and above the diagonal are multiplied.
  Tasks tasks_{context_};
  Mutex mutex_;
  std::map<int64_t, Parts> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<Box> left_over_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::vector<Box>> SweepContraction(const Program& program,
                                                  const Contraction& contraction, const Dims& shape,
                                                  bool is_whole, int64_t first_place,
                                                  const Dims& steps, const Context& context,
                                                  Sink sink) {
  return ContractionSweeper(program, contraction, shape, is_whole, first_place, steps, context,
                            sink)
      .Run();
}

// A thread has the sums of its part, and those of another may be waiting for it.
int64_t ContractionBytes(const Program& program, const Contraction& contraction) {
  constexpr int64_t kGatheredBytes = 1 << 20;  // The sums of the groups that are being finished.
  const Plan& plan = program.plan;
  const TileLimits limits(program, contraction);
  const int64_t columns = std::min(contraction.columns.lanes, limits.columns);
  const int64_t rows = std::min(contraction.rows.lanes, limits.groups / columns);
  int64_t bytes = kGatheredBytes + 2 * ContractionSums::BytesFor(rows, columns, limits.sums) +
                  program.MostBytes(ContractionSums::kGroupsAtATime, contraction.depth);
  for (const auto& [side, lanes] :
       {std::pair(&contraction.rows, kStripRows), std::pair(&contraction.columns, columns)}) {
    bytes += SideReader::BytesFor(plan, *side, KeptSums(program), lanes) +
             OwnedPanel::BytesFor(kMostTileColumns) +
             EvaluatorBytes(side->operands.nodes, kMostTileColumns * simd::kPanelDepth);
  }
  return bytes;
}

}  // namespace tenfold::engine
