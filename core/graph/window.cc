#include "tenfold/core/graph/window.h"

#include <numeric>

namespace tenfold::graph {

bool ShowSameElements(const Window& a, const Window& b) {
  return a.source == b.source && a.coordinates == b.coordinates;
}

std::optional<Coordinates> Rearrangement(const Window& window, const Window& other) {
  if (window.source != other.source || window.coordinates.empty() ||
      BoxOf(window) != BoxOf(other)) {
    return std::nullopt;
  }
  const Dims& shape = other.coordinates[0].shape;
  Coordinates indices(window.coordinates[0].shape.size(),
                      {DType::kInt64, shape, Dims(shape.size(), 0)});
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const std::optional<size_t> along = SourceAxis(window, axis);
    if (!along) continue;
    // In one box, equal offsets mean that both run the same way.
    if (window.coordinates[*along].offset != other.coordinates[*along].offset) return std::nullopt;
    for (size_t own = 0; own < shape.size(); ++own) {
      if (SourceAxis(other, own) == along) indices[axis].strides[own] = 1;
    }
  }
  return indices;
}

std::vector<const Window*> WindowsOf(std::span<const NodePtr> roots) {
  std::vector<const Window*> windows;
  ForEachNode(roots, [&](const NodePtr& node) {
    const Window* window = node->window();
    const auto same = [&](const Window* other) { return ShowSameElements(*other, *window); };
    if (window != nullptr && std::ranges::none_of(windows, same)) windows.push_back(window);
  });
  return windows;
}

NodePtr ArrayOf(const Window& window, const Dims& shape) {
  const NodePtr whole = Leaf(window.source);
  return Remap({&whole, 1}, shape, window.coordinates)[0];
}

bool IsBoxOfSource(const NodePtr& array) {
  const Window* window = ValuesOf(array)->window();
  if (window == nullptr || window->is_mask || window->coordinates.size() != array->shape.size()) {
    return false;
  }
  for (size_t axis = 0; axis < array->shape.size(); ++axis) {
    if (array->shape[axis] > 1 && window->coordinates[axis].strides[axis] != 1) return false;
  }
  const NodePtr missing = MissingOf(array);
  if (missing == nullptr) return !window->source->may_miss();
  const Window* mask = missing->window();
  return mask != nullptr && mask->is_mask && ShowSameElements(*mask, *window);
}

NodePtr DistinctPart(const Window& window, const Dims& shape) {
  Box box = {Dims(shape.size(), 0), shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!SourceAxis(window, axis)) box.shape[axis] = 1;
  }
  return Slice(ArrayOf(window, shape), box);
}

std::optional<size_t> SourceAxis(const Window& window, size_t axis) {
  for (size_t from = 0; from < window.coordinates.size(); ++from) {
    const Layout& coordinate = window.coordinates[from];
    if (coordinate.shape[axis] > 1 && coordinate.strides[axis] != 0) return from;
  }
  return std::nullopt;
}

Box BoxOf(const Window& window) {
  Box box;
  for (const Layout& coordinate : window.coordinates) {
    int64_t count = 1;
    int64_t step = 1;
    for (size_t axis = 0; axis < coordinate.shape.size(); ++axis) {
      if (coordinate.shape[axis] == 1 || coordinate.strides[axis] == 0) continue;
      count = coordinate.shape[axis];
      step = coordinate.strides[axis];
    }
    box.origin.push_back(coordinate.offset + std::min<int64_t>((count - 1) * step, 0));
    box.shape.push_back(count);
    box.steps.push_back(std::abs(step));
  }
  return box;
}

Box Enclosing(const Box& a, const Box& b) {
  Box box;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    int64_t step = std::abs(a.origin[axis] - b.origin[axis]);
    for (const Box* part : {&a, &b}) {
      if (part->shape[axis] > 1) step = std::gcd(step, part->step(axis));
    }
    box.steps.push_back(std::max<int64_t>(step, 1));
    box.origin.push_back(std::min(a.origin[axis], b.origin[axis]));
    const int64_t last = std::max(a.last(axis), b.last(axis));
    box.shape.push_back((last - box.origin[axis]) / box.steps[axis] + 1);
  }
  return box;
}

Box WithoutSteps(Box box) {
  for (size_t axis = 0; axis < box.shape.size(); ++axis) {
    box.shape[axis] = box.last(axis) - box.origin[axis] + 1;
  }
  box.steps.clear();
  return box;
}

std::optional<Coordinates> CoordinatesIn(const Window& window, const Box& box) {
  Coordinates inside = window.coordinates;
  for (size_t from = 0; from < inside.size(); ++from) {
    Layout& coordinate = inside[from];
    const int64_t step = box.step(from);
    if ((coordinate.offset - box.origin[from]) % step != 0) return std::nullopt;
    int64_t last = coordinate.offset = (coordinate.offset - box.origin[from]) / step;
    for (size_t axis = 0; axis < coordinate.shape.size(); ++axis) {
      if (coordinate.shape[axis] == 1) continue;
      if (coordinate.strides[axis] % step != 0) return std::nullopt;
      coordinate.strides[axis] /= step;
      last += (coordinate.shape[axis] - 1) * coordinate.strides[axis];
    }
    const auto [low, high] = std::minmax(coordinate.offset, last);
    if (low < 0 || high >= box.shape[from]) return std::nullopt;
  }
  return inside;
}

int64_t ChunkExtent(const Window& window, size_t axis) {
  const std::optional<size_t> from = SourceAxis(window, axis);
  if (!from) return 0;
  const Layout& coordinate = window.coordinates[*from];
  return std::min(coordinate.shape[axis], simd::CeilDiv(window.source->grain().extents[*from],
                                                        std::abs(coordinate.strides[axis])));
}

Range ChunkAt(const Window& window, size_t axis, int64_t index) {
  const size_t from = *SourceAxis(window, axis);
  const Layout& coordinate = window.coordinates[from];
  const int64_t step = coordinate.strides[axis];
  const int64_t at = coordinate.offset + index * step;
  const Range chunk = window.source->ChunkAt(from, at);
  const int64_t below = (at - chunk.first) / std::abs(step);
  const int64_t above = (chunk.count - 1 - (at - chunk.first)) / std::abs(step);
  const int64_t before = std::min(step > 0 ? below : above, index);
  const int64_t after = std::min(step > 0 ? above : below, coordinate.shape[axis] - 1 - index);
  return {index - before, before + 1 + after};
}

Nodes ReplaceWindows(std::span<const NodePtr> roots, const Dims& shape,
                     absl::FunctionRef<NodePtr(const Window&)> replace) {
  // A window and its mask become parts of one graph, so that they go on sharing its leaves.
  std::vector<std::pair<const Window*, NodePtr>> replaced;
  return Rewrite(roots, shape, [&](const NodePtr& leaf) -> NodePtr {
    const Window* window = leaf->window();
    if (window == nullptr) return leaf;
    auto known = std::ranges::find_if(
        replaced, [&](const auto& other) { return ShowSameElements(*other.first, *window); });
    if (known == replaced.end()) known = replaced.emplace(known, window, replace(*window));
    if (known->second == nullptr) return leaf;
    if (!window->is_mask) return ValuesOf(known->second);
    const NodePtr missing = MissingOf(known->second);
    return missing != nullptr ? missing : Filled(int64_t{0}, DType::kBool, shape);
  });
}

}  // namespace tenfold::graph
