#include "tenfold/core/inspect/pieces.h"

#include <algorithm>
#include <atomic>

#include "tenfold/core/engine/executor.h"
#include "tenfold/core/engine/outflow.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::inspect {
namespace {

constexpr int64_t kPieceBytes = 512
                                << 10;  // Of all its values, which stay in the second-level cache.
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kTakerScratchBytes = 1 << 20;

int64_t PieceElements(const graph::Nodes& arrays) {
  int64_t widest = 2;
  for (const graph::NodePtr& array : arrays) widest = std::max(widest, SizeOf(array->dtype));
  return kPieceBytes / widest / std::ssize(arrays);
}

// Even, row-major runs of a shape that has elements.
class Runs {
 public:
  Runs(const Dims& shape, int64_t most) : shape_(shape), step_(engine::RunShape(shape, most)) {}

  [[nodiscard]] int64_t count() const {
    int64_t count = 1;
    for (size_t axis = 0; axis < shape_.size(); ++axis) count *= CountAlong(axis);
    return count;
  }

  [[nodiscard]] graph::Box At(int64_t number) const {
    graph::Box box = {step_, step_};
    for (size_t axis = shape_.size(); axis-- > 0; number /= CountAlong(axis)) {
      box.origin[axis] = number % CountAlong(axis) * step_[axis];
      box.shape[axis] = std::min(step_[axis], shape_[axis] - box.origin[axis]);
    }
    return box;
  }

 private:
  [[nodiscard]] int64_t CountAlong(size_t axis) const {
    return simd::CeilDiv(shape_[axis], step_[axis]);
  }

  Dims shape_;
  Dims step_;
};

// Points the piece's side at the elements of its box, which is a run of `array`. They are copied
// into `copy` unless they are in memory. A file's are too, since mapping pages for one look and
// unmapping them takes longer.
absl::Status LoadSide(const graph::NodePtr& array, size_t side, Piece& piece,
                      std::shared_ptr<std::byte>& copy) {
  const int64_t size = piece.element_bytes[side] = SizeOf(array->dtype);
  const int64_t bytes = piece.count * size;
  const TensorView* tensor = array->tensor();
  const bool is_one_range = tensor != nullptr && IsContiguous(tensor->layout);
  int64_t offset = 0;
  if (is_one_range) {
    offset = (tensor->layout.offset + piece.IndexOf(0, array->shape)) * size;
    piece.values[side] =
        tensor->bytes->may_block() ? nullptr : tensor->bytes->InPlace(offset, bytes);
    const auto address = reinterpret_cast<uintptr_t>(piece.values[side]);
    if (address != 0 && address % size == 0 && bytes >= simd::kVectorBytes) return absl::OkStatus();
  }
  const bool may_miss = graph::MissingOf(array) != nullptr;
  copy = PooledBuffer(std::max(bytes + (may_miss ? piece.count : 0), simd::kVectorBytes));
  piece.values[side] = copy.get();
  if (is_one_range) return tensor->bytes->CopyTo(offset, {copy.get(), static_cast<size_t>(bytes)});
  std::byte* missing = may_miss ? copy.get() + bytes : nullptr;
  piece.missing[side] = reinterpret_cast<const uint8_t*>(missing);
  return graph::Evaluate(graph::Slice(array, piece.box), /*wrap=*/false,
                         Layout::RowMajor(array->dtype, piece.box.shape).strides, copy.get(),
                         missing);
}

}  // namespace

int64_t Piece::IndexOf(int64_t position, const Dims& shape) const {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    index += (box.origin[axis] + position % box.shape[axis]) * stride;
    position /= box.shape[axis];
  }
  return index;
}

std::optional<int64_t> Piece::PositionOf(int64_t index, const Dims& shape) const {
  int64_t position = 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= box.shape[axis]) {
    const int64_t along = index % shape[axis] - box.origin[axis];
    if (along < 0 || along >= box.shape[axis]) return std::nullopt;
    position += along * stride;
    index /= shape[axis];
  }
  return position;
}

simd::Tile Piece::TileOf(size_t side, Range range) const {
  if (values[side] == nullptr) return {};
  const int64_t size = element_bytes[side];
  return {values[side] + range.first * size, range.count * size, 1, range.count, true};
}

const uint8_t* Piece::MissingIn(size_t side, Range range) const {
  if (missing[side] == nullptr) return nullptr;
  const uint8_t* marks = missing[side] + range.first;
  uint8_t any = 0;
  for (int64_t i = 0; i < range.count; ++i) any |= marks[i];
  return any != 0 ? marks : nullptr;
}

// A last tile that would be short takes half of the one before, so none is under a vector.
void Piece::ForEachTile(absl::FunctionRef<void(Range)> visit) const {
  const int64_t most = std::min(simd::kMaxRowDepth, kTileBytes / std::ranges::max(element_bytes));
  const auto tile_from = [&](int64_t first) {
    const int64_t rest = count - first;
    return Range{first, rest <= most ? rest : rest < most + most / 2 ? most / 2 : most};
  };
  for (Range tile = tile_from(0); tile.count > 0;) {
    const Range next = tile_from(tile.first + tile.count);
    const auto next_of = [&](size_t side) {
      return next.count > 0 ? simd::Lookahead::Next{TileOf(side, next), element_bytes[side]}
                            : simd::Lookahead::Next{};
    };
    simd::Lookahead::OfThisThread().StartTile(next_of(0), next_of(1), /*read_once=*/false);
    visit(std::exchange(tile, next));
  }
}

PieceTaker::PieceTaker(std::initializer_list<Array> arrays) {
  for (const Array& array : arrays) {
    const graph::NodePtr& node = array.node();
    arrays_.push_back(array.dtype() != DType::kBool
                          ? node
                          : graph::Masked(graph::Cast(graph::ValuesOf(node), DType::kUint8),
                                          graph::MissingOf(node)));
  }
  is_chunked_ = !graph::WindowsOf(arrays_).empty();
}

// One taker's part of a pass. Thread-safe.
class PieceReader::Reading final : public planner::ElementSink {
 public:
  explicit Reading(PieceTaker& taker) : taker_(taker) {}

  [[nodiscard]] const PieceTaker& taker() const { return taker_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] absl::Status status() const {
    const Lock lock(mutex_);
    return status_;
  }

  // Only the first call counts. An OK status means that the taker wants no more.
  void End(const absl::Status& status) {
    const Lock lock(mutex_);
    if (!has_ended_.exchange(true)) status_ = status;
  }

  // Gives the taker a run of `block`, whose first element lies at `origin` unless that is empty.
  void Read(std::span<const graph::NodePtr> block, graph::Box run, const Dims& origin) {
    Piece piece{.box = std::move(run)};
    piece.count = ElementCount(piece.box.shape);
    std::array<std::shared_ptr<std::byte>, 2> copies;
    for (size_t side = 0; side < block.size(); ++side) {
      const absl::Status status = LoadSide(block[side], side, piece, copies[side]);
      if (!status.ok()) return End(status);
    }
    for (size_t axis = 0; axis < origin.size(); ++axis) piece.box.origin[axis] += origin[axis];
    if (!taker_.Take(piece)) End(absl::OkStatus());
  }

  absl::Status WriteAll(const graph::Box& box, std::span<const graph::NodePtr> block,
                        bool /*wrap*/) override {
    const Runs runs(box.shape, PieceElements(taker_.arrays()));
    for (int64_t run = 0; run < runs.count() && !has_ended_; ++run) {
      Read(block, runs.At(run), box.origin);
    }
    return has_ended_ ? absl::AbortedError("nothing more is wanted") : absl::OkStatus();
  }
  absl::Status Write(const graph::Box& box, const graph::NodePtr& block, bool wrap) override {
    return WriteAll(box, {&block, 1}, wrap);
  }

  [[nodiscard]] int64_t least_block_bytes() const override { return 2 * kPieceBytes; }
  // A pooled buffer is up to a quarter larger than was asked.
  [[nodiscard]] int64_t working_bytes() const override {
    const int64_t elements = std::min(PieceElements(taker_.arrays()), ElementCount(taker_.shape()));
    int64_t bytes = 0;
    for (const graph::NodePtr& array : taker_.arrays()) {
      bytes += elements * graph::PaintedBytes(*array);
    }
    return kTakerScratchBytes + bytes + bytes / 4;
  }

 private:
  PieceTaker& taker_;
  std::atomic<bool> has_ended_ = false;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

PieceReader::PieceReader(std::span<PieceTaker* const> takers, const Context& context)
    : context_(context) {
  std::vector<planner::Reader> readers;
  for (PieceTaker* taker : takers) {
    const auto reading = readings_.emplace_back(std::make_shared<Reading>(*taker));
    if (!taker->is_chunked() || ElementCount(taker->shape()) == 0) continue;
    planned_.push_back(reading.get());
    readers.push_back({.arrays = taker->arrays(), .sink = reading});
  }
  if (readers.empty()) return;
  schedule_ = planner::MakeSchedule(std::move(readers), context.threads(), context);
}

PieceReader::~PieceReader() = default;

int64_t PieceReader::working_bytes() const {
  int64_t per_thread = 0;
  for (const auto& reading : readings_) per_thread = std::max(per_thread, reading->working_bytes());
  return std::max(SaturatingMultiply(per_thread, context_.threads()), schedule_.working_bytes());
}

absl::StatusOr<std::vector<absl::Status>> PieceReader::Run() {
  struct Share {
    int64_t first_task;
    Reading* reading;
    Runs runs;
  };
  std::vector<Share> shares;
  int64_t task_count = 0;
  for (const auto& reading : readings_) {
    const PieceTaker& taker = reading->taker();
    if (taker.is_chunked() || ElementCount(taker.shape()) == 0) continue;
    shares.push_back({task_count, reading.get(), {taker.shape(), PieceElements(taker.arrays())}});
    task_count += shares.back().runs.count();
  }
  engine::Tasks tasks(context_);
  tasks.ForEach(task_count, [&](int64_t task) {
    const Share& share = std::ranges::upper_bound(shares, task, {}, &Share::first_task)[-1];
    if (share.reading->has_ended()) return absl::OkStatus();
    graph::Box run = share.runs.At(task - share.first_task);
    if (context_.on_progress) context_.on_progress(ElementCount(run.shape));
    share.reading->Read(share.reading->taker().arrays(), std::move(run), {});
    return absl::OkStatus();
  });
  TENFOLD_RETURN_IF_ERROR(tasks.status());

  if (!planned_.empty()) {
    const std::vector<engine::Destination> destinations(planned_.size());
    const std::vector<absl::Status> ends = engine::Execute(schedule_, destinations, context_);
    for (size_t i = 0; i < ends.size(); ++i) planned_[i]->End(ends[i]);
  }
  std::vector<absl::Status> statuses;
  statuses.reserve(readings_.size());
  for (const auto& reading : readings_) statuses.push_back(reading->status());
  return statuses;
}

}  // namespace tenfold::inspect
