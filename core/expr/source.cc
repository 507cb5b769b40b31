#include "tenfold/core/expr/source.h"

#include <numeric>

#include "tenfold/core/expr/stage.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::expr {
namespace {

// Bounds what a box of very many chunks holds before it is read.
constexpr int64_t kPiecesAtOnce = 256;

// The axis of the source that moves along `axis` of the window, or the source's rank.
size_t SourceAxis(const Window& window, size_t axis) {
  return std::ranges::find_if(window.coordinates,
                              [axis](const Layout& coordinate) {
                                return coordinate.shape[axis] > 1 && coordinate.strides[axis] != 0;
                              }) -
         window.coordinates.begin();
}

// How many of the window's indices along `axis` a chunk holds, or 0 if that does not matter.
int64_t ChunkExtent(const Window& window, size_t axis) {
  const size_t from = SourceAxis(window, axis);
  if (from == window.coordinates.size()) return 0;
  const Layout& coordinate = window.coordinates[from];
  return std::min(coordinate.shape[axis], simd::CeilDiv(window.source->grain().extents[from],
                                                        std::abs(coordinate.strides[axis])));
}

// Those that read the same elements count as one.
std::vector<const Window*> WindowsOf(std::span<const NodePtr> roots) {
  std::vector<const Window*> windows;
  ForEachNode(roots, [&](const NodePtr& node) {
    const Window* window = node->window();
    const auto same = [&](const Window* other) {
      return other->source == window->source && other->coordinates == window->coordinates;
    };
    if (window != nullptr && std::ranges::none_of(windows, same)) windows.push_back(window);
  });
  return windows;
}

// The box of its source that a window shows, and the window's coordinates within that box.
std::pair<Box, Coordinates> BoxOf(const Window& window) {
  Box box;
  Coordinates inside = window.coordinates;
  for (Layout& coordinate : inside) {
    int64_t count = 1;
    int64_t step = 1;
    for (size_t axis = 0; axis < coordinate.shape.size(); ++axis) {
      int64_t& stride = coordinate.strides[axis];
      if (coordinate.shape[axis] == 1 || stride == 0) continue;
      count = coordinate.shape[axis];
      step = std::exchange(stride, stride < 0 ? -1 : 1);
    }
    box.origin.push_back(coordinate.offset + std::min<int64_t>((count - 1) * step, 0));
    box.shape.push_back(count);
    box.steps.push_back(std::abs(step));
    coordinate.offset = step < 0 ? count - 1 : 0;
  }
  return {std::move(box), std::move(inside)};
}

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
  const auto start = [=, this, &options](int64_t first) {
    std::vector<Box> pieces;
    for (int64_t i = first; i < std::min(first + kPiecesAtOnce, count); ++i) {
      pieces.push_back(piece_at(i));
    }
    return FetchPieces(pieces, options);
  };
  if (count == 1) return std::move(start(0)[0]);
  return [=, this, &options, pending = start(0)]() mutable -> absl::StatusOr<NodePtr> {
    const Canvas canvas(dtype_, box.shape, RowMajorOrder(box.shape.size()), may_miss_);
    for (int64_t number = 0; number < count; ++number) {
      if (options.check_stop) TENFOLD_RETURN_IF_ERROR(options.check_stop());
      if (number > 0 && number % kPiecesAtOnce == 0) pending = start(number);
      TENFOLD_ASSIGN_OR_RETURN(const NodePtr part,
                               std::exchange(pending[number % kPiecesAtOnce], nullptr)());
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

Grain GrainOf(std::span<const NodePtr> roots, const Dims& shape) {
  Grain grain{Dims(shape.size(), 0)};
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
    grain.held_bytes += stored.held_bytes;
    grain.overhead_bytes = SaturatingAdd(grain.overhead_bytes, stored.overhead_bytes);
    grain.is_remote |= stored.is_remote;
    grain.gathers = std::max(grain.gathers, stored.gathers);
  }
  return grain;
}

Range ChunkAt(std::span<const NodePtr> roots, size_t axis, int64_t index) {
  const std::vector<const Window*> windows = WindowsOf(roots);
  const auto extent = [axis](const Window* window) { return ChunkExtent(*window, axis); };
  const auto coarsest = std::ranges::max_element(windows, {}, extent);
  if (coarsest == windows.end() || extent(*coarsest) == 0) return {index, 1};
  const size_t from = SourceAxis(**coarsest, axis);
  const Layout& coordinate = (*coarsest)->coordinates[from];
  const int64_t step = coordinate.strides[axis];
  const int64_t at = coordinate.offset + index * step;
  const Range chunk = (*coarsest)->source->ChunkAt(from, at);
  const int64_t below = (at - chunk.first) / std::abs(step);
  const int64_t above = (chunk.count - 1 - (at - chunk.first)) / std::abs(step);
  const int64_t before = std::min(step > 0 ? below : above, index);
  const int64_t after = std::min(step > 0 ? above : below, coordinate.shape[axis] - 1 - index);
  return {index - before, before + 1 + after};
}

int64_t ElementsShown(const Window& window) { return ElementCount(BoxOf(window).first.shape); }

int64_t StoredElements(std::span<const NodePtr> roots) {
  int64_t most = 0;
  ForEachNode(roots, [&](const NodePtr& node) {
    if (const Window* window = node->window())
      most = std::max(most, window->source->stored_elements());
    if (const TensorView* tensor = node->tensor(); tensor != nullptr && tensor->bytes != nullptr) {
      most = std::max(most, tensor->bytes->size() / SizeOf(node->dtype));
    }
  });
  return most;
}

absl::Status CheckUnchanged(std::span<const NodePtr> roots) {
  absl::InlinedVector<const void*, 4> checked;
  absl::Status status;
  const auto check = [&](const auto* source) {
    if (source == nullptr || !status.ok() || std::ranges::count(checked, source) != 0) return;
    checked.push_back(source);
    status = source->CheckUnchanged();
  };
  ForEachNode(roots, [&](const NodePtr& node) {
    if (const Window* window = node->window()) check(window->source.get());
    if (const TensorView* tensor = node->tensor()) check(tensor->bytes.get());
  });
  return status;
}

Pending<Nodes> Fetch(Nodes roots, const Dims& shape, const FetchOptions& options) {
  struct Read {
    const Source* source;
    Box box;
    Pending<NodePtr> pending;
    NodePtr array;
  };
  std::vector<Read> reads;
  const auto find = [](std::vector<Read>& all, const Window& window, const Box& box) {
    return std::ranges::find_if(all, [&](const Read& read) {
      return read.source == window.source.get() && read.box == box;
    });
  };
  for (const Window* window : WindowsOf(roots)) {
    const Box box = BoxOf(*window).first;
    if (ElementCount(shape) == 0 || find(reads, *window, box) != reads.end()) continue;
    reads.push_back({window->source.get(), box, window->source->Fetch(box, options)});
  }
  return [roots = std::move(roots), reads = std::move(reads), shape,
          find]() mutable -> absl::StatusOr<Nodes> {
    for (Read& read : reads) {
      TENFOLD_ASSIGN_OR_RETURN(read.array, std::exchange(read.pending, nullptr)());
    }
    // A window and its mask become parts of one graph, so that they go on sharing its leaves.
    std::vector<std::pair<const Window*, NodePtr>> shown;
    return Rewrite(roots, shape, [&](const NodePtr& leaf) -> NodePtr {
      const Window* window = leaf->window();
      if (window == nullptr) return leaf;
      if (reads.empty()) return Filled(int64_t{0}, leaf->dtype, shape);
      auto known = std::ranges::find_if(shown, [&](const auto& other) {
        return other.first->source == window->source &&
               other.first->coordinates == window->coordinates;
      });
      if (known == shown.end()) {
        const auto [box, inside] = BoxOf(*window);
        const NodePtr& array = find(reads, *window, box)->array;
        known = shown.emplace(known, window, Remap({&array, 1}, shape, inside)[0]);
      }
      if (!window->is_mask) return ValuesOf(known->second);
      const NodePtr missing = MissingOf(known->second);
      return missing != nullptr ? missing : Filled(int64_t{0}, DType::kBool, shape);
    });
  };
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

}  // namespace tenfold::expr
