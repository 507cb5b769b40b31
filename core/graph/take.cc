#include "tenfold/core/graph/take.h"

#include <cstring>
#include <map>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::graph {
namespace {

Dims WithExtent(Dims shape, size_t axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

class Taken final : public Source {
 public:
  Taken(std::shared_ptr<const Source> whole, size_t axis, std::vector<int64_t> indices)
      : Source(whole->dtype(), WithExtent(whole->shape(), axis, std::ssize(indices)),
               whole->may_miss(), whole->grain()),
        whole_(std::move(whole)),
        axis_(axis),
        indices_(std::move(indices)) {}

  [[nodiscard]] int64_t stored_elements() const override { return whole_->stored_elements(); }

 private:
  [[nodiscard]] Range PieceAt(size_t axis, int64_t index) const override {
    return axis == axis_ ? Range{index, 1} : Range{0, shape()[axis]};
  }

  [[nodiscard]] std::vector<Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const FetchOptions& options) const override {
    std::vector<Pending<NodePtr>> pending;
    for (Box piece : pieces) {
      piece.origin[axis_] = indices_[piece.origin[axis_]];
      pending.push_back(whole_->Fetch(piece, options));
    }
    return pending;
  }

  std::shared_ptr<const Source> whole_;
  size_t axis_;
  std::vector<int64_t> indices_;
};

bool AreEvenlySpaced(std::span<const int64_t> offsets) {
  for (size_t i = 2; i < offsets.size(); ++i) {
    if (offsets[i] - offsets[i - 1] != offsets[1] - offsets[0]) return false;
  }
  return true;
}

// False if the tensor's bytes are not in one piece of memory.
template <size_t kSize>
bool CopySingles(const TensorView& tensor, std::span<const int64_t> offsets, std::byte* out) {
  constexpr auto size = static_cast<int64_t>(kSize);
  const auto [low, high] = std::ranges::minmax(offsets);
  const std::byte* in =
      tensor.bytes->InPlace((tensor.layout.offset + low) * size, (high - low + 1) * size);
  for (size_t i = 0; in != nullptr && i < offsets.size(); ++i) {
    std::memcpy(out + i * kSize, in + (offsets[i] - low) * size, kSize);
  }
  return in != nullptr;
}

bool CopySingles(const TensorView& tensor, std::span<const int64_t> offsets, std::byte* out) {
  switch (SizeOf(tensor.layout.dtype)) {
    case 1:
      return CopySingles<1>(tensor, offsets, out);
    case 2:
      return CopySingles<2>(tensor, offsets, out);
    case 4:
      return CopySingles<4>(tensor, offsets, out);
    case 8:
      return CopySingles<8>(tensor, offsets, out);
    default:
      return false;
  }
}

// Index i of `axis` is to show what lies offsets[i] elements into the tensor. In a copy that axis
// is outermost, the others keep their order, and repeats stay repeats.
absl::StatusOr<TensorView> TakeFromTensor(const TensorView& tensor, const Dims& shape, size_t axis,
                                          std::span<const int64_t> offsets) {
  const Layout& from = tensor.layout;
  if (AreEvenlySpaced(offsets)) {
    Layout view{from.dtype, shape, from.strides, from.offset + (offsets.empty() ? 0 : offsets[0])};
    view.strides[axis] = offsets.size() > 1 ? offsets[1] - offsets[0] : 0;
    return TensorView{std::move(view), tensor.bytes};
  }
  Layout to{from.dtype, shape, Dims(shape.size(), 0)};
  TensorView run = {{from.dtype, {0}, {0}}, tensor.bytes};
  int64_t elements = 1;  // At one index.
  const Dims order = AxesByStride(from);
  for (auto other = order.rbegin(); other != order.rend(); ++other) {
    if (std::cmp_equal(*other, axis) || from.strides[*other] == 0 || shape[*other] == 1) continue;
    to.strides[*other] = std::exchange(elements, elements * shape[*other]);
    run.layout.shape.insert(run.layout.shape.begin() + 1, shape[*other]);
    run.layout.strides.insert(run.layout.strides.begin() + 1, from.strides[*other]);
  }
  to.strides[axis] = elements;
  const size_t bytes = elements * SizeOf(from.dtype);
  const std::shared_ptr<std::byte> buffer =
      PooledBuffer(static_cast<int64_t>(offsets.size() * bytes));
  TensorView copy = {to, MemorySource({buffer.get(), offsets.size() * bytes}, buffer)};
  if (elements == 1 && CopySingles(tensor, offsets, buffer.get())) return copy;
  run.layout.strides[0] = from.strides[axis];
  for (size_t first = 0, end = 0; first < offsets.size(); first = end) {
    for (++end; end < offsets.size() && offsets[end] == offsets[end - 1] + from.strides[axis];) {
      ++end;
    }
    run.layout.shape[0] = static_cast<int64_t>(end - first);
    run.layout.offset = from.offset + offsets[first];
    TENFOLD_RETURN_IF_ERROR(
        CopyElements(run, 0, {buffer.get() + first * bytes, (end - first) * bytes}));
  }
  return copy;
}

// `status` gets the error, if there is one.
NodePtr GatherLeaf(const NodePtr& leaf, const Points& points, absl::Status& status) {
  const TensorView& tensor = *leaf->tensor();
  std::vector<int64_t> offsets(points.size());
  for (size_t i = 0; i < points.axes.size(); ++i) {
    const int64_t stride = tensor.layout.strides[points.axes[i]];
    for (size_t at = 0; at < offsets.size(); ++at) offsets[at] += points.indices[i][at] * stride;
  }
  absl::StatusOr<TensorView> taken =
      TakeFromTensor(tensor, points.ShapeFrom(leaf->shape), points.axes[0], offsets);
  status.Update(taken.status());
  return taken.ok() ? Leaf(*std::move(taken)) : leaf;
}

}  // namespace

absl::StatusOr<Nodes> Take(std::span<const NodePtr> roots, Dims shape, size_t axis,
                           std::span<const int64_t> indices) {
  shape[axis] = std::ssize(indices);
  absl::Status status;
  // By the source, its axis, and the offset and stride along that.
  std::map<std::tuple<const Source*, size_t, int64_t, int64_t>, std::shared_ptr<const Source>>
      taken;
  const auto take_from_window = [&](Window window) {
    const std::optional<size_t> from = SourceAxis(window, axis);
    for (Layout& coordinate : window.coordinates) {
      if (coordinate.shape[axis] == 1) coordinate.strides[axis] = 0;
      coordinate.shape = shape;
    }
    if (!from) return window;
    const int64_t offset = std::exchange(window.coordinates[*from].offset, 0);
    const int64_t stride = std::exchange(window.coordinates[*from].strides[axis], 1);
    auto& source = taken[{window.source.get(), *from, offset, stride}];
    if (source == nullptr) {
      std::vector<int64_t> in_source(indices.begin(), indices.end());
      for (int64_t& index : in_source) index = offset + index * stride;
      source = std::make_shared<Taken>(window.source, *from, std::move(in_source));
    }
    window.source = source;
    return window;
  };
  const Points points = {{static_cast<int64_t>(axis)}, {{indices.begin(), indices.end()}}};
  Nodes result = Rewrite(roots, shape, [&](const NodePtr& leaf) -> NodePtr {
    if (const Window* window = leaf->window()) {
      return std::make_shared<const Node>(Node{leaf->dtype, shape, take_from_window(*window)});
    }
    return GatherLeaf(leaf, points, status);
  });
  if (!status.ok()) return status;
  return result;
}

Dims Points::ShapeFrom(Dims shape) const {
  for (const int64_t axis : axes) shape[axis] = axis == axes[0] ? size() : 1;
  return shape;
}

absl::StatusOr<NodePtr> Gather(const NodePtr& array, const Points& points) {
  absl::Status status;
  Nodes gathered = Rewrite({&array, 1}, points.ShapeFrom(array->shape),
                           [&](const NodePtr& leaf) { return GatherLeaf(leaf, points, status); });
  if (!status.ok()) return status;
  return std::move(gathered[0]);
}

}  // namespace tenfold::graph
