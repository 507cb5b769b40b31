#include "tenfold/core/graph/source.h"

#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::graph {
namespace {

// Bounds what a box of very many chunks holds before it is read.
constexpr int64_t kPiecesAtOnce = 256;
// Beside a chunk of this size, the record of a request for it counts little.
constexpr int64_t kLargeChunkBytes = 4 << 10;

}  // namespace

Range Source::ChunkAt(size_t axis, int64_t index) const {
  return {index - index % grain_.extents[axis], grain_.extents[axis]};
}

Pending<NodePtr> Source::Fetch(const Box& box, const FetchOptions& options) const {
  // On each axis, the runs of the box's indices that lie in one piece.
  std::vector<std::vector<Range>> runs(box.shape.size());
  int64_t count = 1;
  for (size_t axis = 0; axis < runs.size(); ++axis) {
    for (int64_t done = 0; done < box.shape[axis]; done += runs[axis].back().count) {
      const int64_t index = box.origin[axis] + done * box.step(axis);
      const Range piece = PieceAt(axis, index);
      const int64_t inside = simd::CeilDiv(piece.count - (index - piece.first), box.step(axis));
      runs[axis].push_back({done, std::min(inside, box.shape[axis] - done)});
    }
    count *= std::ssize(runs[axis]);
  }
  const auto piece_at = [box, runs = std::move(runs)](int64_t number) {
    Box piece = box;
    for (size_t axis = runs.size(); axis-- > 0; number /= std::ssize(runs[axis])) {
      const Range run = runs[axis][number % std::ssize(runs[axis])];
      piece.origin[axis] += run.first * box.step(axis);
      piece.shape[axis] = run.count;
    }
    return piece;
  };
  // A caller that awaits arrivals has allowed for all the box's bytes, and wants no wait later on.
  const bool starts_all =
      options.arrivals != nullptr && grain_.is_remote && grain_.overhead_bytes >= kLargeChunkBytes;
  const int64_t at_once = starts_all ? count : kPiecesAtOnce;
  const auto start = [=, this, &options](int64_t first) {
    std::vector<Box> pieces;
    for (int64_t i = first; i < std::min(first + at_once, count); ++i) {
      pieces.push_back(piece_at(i));
    }
    return FetchPieces(pieces, options);
  };
  if (count == 1) return std::move(start(0)[0]);
  return [=, this, &options, pending = start(0)]() mutable -> absl::StatusOr<NodePtr> {
    const Canvas canvas(dtype_, box.shape, RowMajorOrder(box.shape.size()), may_miss_);
    for (int64_t number = 0; number < count; ++number) {
      if (options.check_stop) TENFOLD_RETURN_IF_ERROR(options.check_stop());
      if (number > 0 && number % at_once == 0) pending = start(number);
      TENFOLD_ASSIGN_OR_RETURN(const NodePtr part,
                               std::exchange(pending[number % at_once], nullptr)());
      const Box piece = piece_at(number);
      int64_t offset = 0;
      for (size_t axis = 0; axis < box.shape.size(); ++axis) {
        offset += (piece.origin[axis] - box.origin[axis]) / box.step(axis) * canvas.strides()[axis];
      }
      TENFOLD_RETURN_IF_ERROR(canvas.Paint(part, options.wrap, offset, canvas.strides()));
    }
    return canvas.array();
  };
}

int64_t Transform::stored_elements() const { return StoredElements({&input_, 1}); }

Grain GrainOf(std::span<const NodePtr> roots, const Dims& shape) {
  Grain grain{Dims(shape.size(), 0)};
  absl::InlinedVector<const Source*, 2> storages;
  for (const Window* window : WindowsOf(roots)) {
    const Grain& stored = window->source->grain();
    // A window that shows a little of each chunk pays for all of it.
    double bytes = stored.decoded_bytes;
    for (const int64_t extent : stored.extents) bytes *= std::max<int64_t>(extent, 1);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t extent = ChunkExtent(*window, axis);
      grain.extents[axis] = std::max(grain.extents[axis], extent);
      bytes /= std::max<int64_t>(extent, 1);
    }
    grain.decoded_bytes += bytes;
    grain.held_bytes = SaturatingAdd(grain.held_bytes, stored.held_bytes);
    grain.overhead_bytes = SaturatingAdd(grain.overhead_bytes, stored.overhead_bytes);
    grain.is_remote |= stored.is_remote;
    grain.needs_planning |= stored.needs_planning;
    grain.overlaps |= stored.overlaps || std::ranges::count(storages, stored.storage) > 0;
    if (stored.storage != nullptr) storages.push_back(stored.storage);
    grain.depth = std::max(grain.depth, stored.depth);
    grain.reductions = std::max(grain.reductions, stored.reductions);
    grain.gathers = std::max(grain.gathers, stored.gathers);
    grain.least_block_bytes = std::max(grain.least_block_bytes, stored.least_block_bytes);
  }
  if (!storages.empty()) grain.storage = storages[0];
  return grain;
}

Range ChunkAt(std::span<const NodePtr> roots, size_t axis, int64_t index) {
  const std::vector<const Window*> windows = WindowsOf(roots);
  const auto extent = [axis](const Window* window) { return ChunkExtent(*window, axis); };
  const auto coarsest = std::ranges::max_element(windows, {}, extent);
  if (coarsest == windows.end() || extent(*coarsest) == 0) return {index, 1};
  return ChunkAt(**coarsest, axis, index);
}

int64_t ElementsShown(const Window& window) { return ElementCount(BoxOf(window).shape); }

int64_t StoredElements(std::span<const NodePtr> roots) {
  int64_t most = 0;
  absl::flat_hash_set<const Source*> asked;  // Asking twice would double the work at each depth.
  ForEachNode(roots, [&](const NodePtr& node) {
    const Window* window = node->window();
    if (window != nullptr && asked.insert(window->source.get()).second)
      most = std::max(most, window->source->stored_elements());
    if (const TensorView* tensor = node->tensor(); tensor != nullptr && tensor->bytes != nullptr) {
      most = std::max(most, tensor->bytes->size() / SizeOf(node->dtype));
    }
  });
  return most;
}

void ForEachStorage(std::span<const NodePtr> roots, absl::FunctionRef<void(const NodePtr&)> visit) {
  absl::flat_hash_set<const void*> seen;
  Nodes inner;
  const auto look_at = [&](const NodePtr& node) {
    const TensorView* tensor = node->tensor();
    if (tensor != nullptr && seen.insert(tensor->bytes.get()).second) visit(node);
    const Window* window = node->window();
    if (window == nullptr || !seen.insert(window->source.get()).second) return;
    const Nodes inputs = window->source->inputs();
    if (inputs.empty()) visit(node);
    inner.insert(inner.end(), inputs.begin(), inputs.end());
  };
  ForEachNode(roots, look_at);
  while (!inner.empty()) ForEachNode(std::exchange(inner, {}), look_at);
}

absl::Status CheckUnchanged(std::span<const NodePtr> roots) {
  absl::Status status;
  ForEachStorage(roots, [&](const NodePtr& leaf) {
    if (!status.ok()) return;
    if (const Window* window = leaf->window()) status = window->source->CheckUnchanged();
    const TensorView* tensor = leaf->tensor();
    if (tensor != nullptr && tensor->bytes != nullptr) status = tensor->bytes->CheckUnchanged();
  });
  return status;
}

Canvas::Canvas(DType dtype, const Dims& shape, const Dims& order, bool may_miss)
    : layout_{dtype, shape, Dims(shape.size())} {
  int64_t count = 1;
  for (size_t depth = order.size(); depth-- > 0;) {
    layout_.strides[order[depth]] = std::exchange(count, count * shape[order[depth]]);
  }
  values_ = PooledBuffer(count * SizeOf(dtype));
  if (may_miss) missing_ = PooledBuffer(count);
}

absl::Status Canvas::Paint(const NodePtr& part, bool wrap, int64_t offset,
                           const Dims& strides) const {
  return Evaluate(part, wrap, strides, values_.get() + offset * SizeOf(layout_.dtype),
                  missing_ != nullptr ? missing_.get() + offset : nullptr);
}

NodePtr Canvas::array() const {
  const auto leaf = [this](DType dtype, const std::shared_ptr<std::byte>& bytes) {
    const auto size = static_cast<size_t>(ElementCount(layout_.shape) * SizeOf(dtype));
    return Leaf(
        {{dtype, layout_.shape, layout_.strides}, MemorySource({bytes.get(), size}, bytes)});
  };
  return Masked(leaf(layout_.dtype, values_),
                missing_ != nullptr ? leaf(DType::kBool, missing_) : nullptr);
}

Dims RowMajorOrder(size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace tenfold::graph
