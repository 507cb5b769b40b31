// Picks indices along one axis of some graphs, in any order, as numpy.take does.
#pragma once

#include "tenfold/core/graph/node.h"

namespace tenfold::graph {

// Tensors that vary along the axis are copied at once, so the graphs should be of a block's size.
// Windows stay lazy, and fetch each index alone, which suits chunks that have one index each.
// Precondition: the indices lie inside the axis of `shape`, which is the graphs'.
absl::StatusOr<Nodes> Take(std::span<const NodePtr> roots, Dims shape, size_t axis,
                           std::span<const int64_t> indices);

// A list of positions on some axes: for each of those, an index for each point.
struct Points {
  [[nodiscard]] int64_t size() const { return std::ssize(indices[0]); }
  // Of the points of an array of `shape`. They lie along the first of the axes, and the others have
  // extent 1.
  [[nodiscard]] Dims ShapeFrom(Dims shape) const;

  Dims axes;
  std::vector<std::vector<int64_t>> indices;
};

// Copies the points out of each tensor, unless they are evenly spaced in it.
// Preconditions: the array has no windows, and the points lie inside it.
absl::StatusOr<NodePtr> Gather(const NodePtr& array, const Points& points);

}  // namespace tenfold::graph
