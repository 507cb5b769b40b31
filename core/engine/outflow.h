// Computes arrays with one plan, and hands their elements over as they are finished, so that no
// result is ever whole in memory.
#pragma once

#include <functional>
#include <vector>

#include "tenfold/core/graph/array.h"
#include "tenfold/core/planner/schedule.h"

namespace tenfold::engine {

// A box of an array, row-major.
struct Piece {
  graph::Box box;
  std::span<const std::byte> values;
  std::span<const std::byte> missing;  // Empty unless some element is.
  std::shared_ptr<const void> owner;
};

// Where one array goes.
struct Outlet {
  Array array;
  // Called from many threads, with each element once.
  std::function<absl::Status(const Piece&)> take;
  int64_t take_bytes = 0;  // What one such call allocates.
  bool is_queued = false;  // Whether pieces outlast that call, to wait for a reader.

  // If not empty, blocks begin at multiples of these.
  Dims alignment = {};
  // If set, each piece is a chunk of the alignment's shape. Past its box, it holds this.
  std::optional<Element> padding = std::nullopt;
  int64_t piece_bytes = 1 << 20;  // Otherwise it has at most so many bytes of values.
};

class Outflow {
 public:
  // Plans, as Computation does. Precondition: the arrays pass CheckArray.
  Outflow(std::vector<Outlet> outlets, Context context, bool wrap);

  // An upper bound on what Run allocates, apart from what it asks the context for, and from the
  // pieces that are still queued when `await_room` returns.
  [[nodiscard]] int64_t working_bytes() const { return schedule_.working_bytes(); }

  // Stops at the first error. `await_room` may be empty; it is called on this thread before each
  // block begins, so while it waits the call holds none of the pool's threads.
  absl::Status Run(std::function<void()> await_room = nullptr) &&;

 private:
  Context context_;
  planner::Schedule schedule_;
};

// The shape of even, row-major runs of a box, of at most `most` elements.
Dims RunShape(Dims shape, int64_t most);

// The same array, whose missing elements hold NaN or 0.
Array WithPlaceholders(const Array& array);

// How the array will be read, once the reductions in it are planned.
graph::Grain PlannedGrain(const Array& array, const Context& context);

}  // namespace tenfold::engine
