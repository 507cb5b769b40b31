#include "tenfold/core/window/windows.h"

namespace tenfold::window {

Windows Windows::Over(const Dims& shape) const {
  Windows moved = *this;
  moved.plan.shape = moved.plan.result_shape = shape;
  moved.plan.shape.push_back(plan.group_size);
  moved.plan.group_count = ElementCount(shape);
  moved.plan.keepdims = false;
  moved.plan.reduced.reset();
  if (shape.size() < kMaxRank) moved.plan.reduced.set(shape.size());
  return moved;
}

graph::Box Windows::InputOf(graph::Box box, int64_t extent, int64_t start) const {
  const size_t axis = reach.axis;
  const int64_t end = box.last(axis) + 1 + std::min(reach.after, extent - 1 - box.last(axis));
  box.origin[axis] = is_cumulative ? start : std::max<int64_t>(box.origin[axis] - reach.before, 0);
  box.shape[axis] = end - box.origin[axis];
  return box;
}

}  // namespace tenfold::window
