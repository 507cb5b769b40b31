// A rolling or cumulative reduction with one op, and the two ways to compute a box of it.
#pragma once

#include "tenfold/core/graph/reduced.h"
#include "tenfold/core/window/block.h"
#include "tenfold/core/window/prefixes.h"

namespace tenfold::window {

struct Windows {
  // The same, for an input of this shape. Its plan gets a last axis, which is the window's.
  [[nodiscard]] Windows Over(const Dims& shape) const;
  // The input that a box of windows needs, on an axis of `extent`, if prefixes begin at `start`.
  // Precondition: the box has no steps along the axis.
  [[nodiscard]] graph::Box InputOf(graph::Box box, int64_t extent, int64_t start = 0) const;

  Plan plan;
  Reach reach;
  bool is_cumulative = false;
  graph::ResultTensor tensor = {};
};

// Gives an array of the tensor's shape for the windows of a box. Immutable.
class WindowReader {
 public:
  virtual ~WindowReader() = default;

  // Preconditions: those of Source::Fetch, and the box has no steps along the axis. If the
  // options have a destination, it is this box's.
  [[nodiscard]] virtual graph::Pending<graph::NodePtr> Fetch(
      const graph::Box& box, const graph::FetchOptions& options) const = 0;
  // What that takes beside what it fetches and gives: for each element of the input that a box
  // needs, and in all, for one that needs `shape`.
  [[nodiscard]] virtual int64_t bytes_per_element() const { return 0; }
  [[nodiscard]] virtual int64_t WorkingBytes(const Dims& shape) const = 0;
};

// For an op that has a Method. `order` has the input's axes, outermost first. Without `prefixes`, a
// cumulative box reads its axis from the start.
std::unique_ptr<WindowReader> SlidingReader(const Windows& windows, const Input& input, Dims order,
                                            std::shared_ptr<PrefixTable> prefixes);
// For any op: the ordinary reduction of a view whose last axis is the window.
std::unique_ptr<WindowReader> StridedReader(const Windows& windows, const Input& input, Dims order);

}  // namespace tenfold::window
