// Rolling and cumulative reductions, as arrays that are computed when they are read. Each value is
// that of reducing its window alone. Thread-safe.
#pragma once

#include <optional>

#include "tenfold/core/graph/input.h"

namespace tenfold {

inline constexpr int64_t kMaxWindowSize = int64_t{1} << 24;

struct MovingWindow {
  int64_t axis = 0;
  // Without one, each window runs from the start of the axis to its element.
  std::optional<int64_t> size = std::nullopt;
  bool center = false;
};

// Checks a request, and turns its spec into that for one whole line along the axis, which is what
// Bind must be given. A rolling window turns missing data on. Errors name members of `field`.
absl::Status PrepareMoving(MovingWindow& window, const Input& input, ReduceSpec& spec,
                           std::string_view field);

// How many elements of its window each value reads: 1 if the op's state slides, and otherwise all.
int64_t ReadsPerValue(const MovingWindow& window, const Plan& plan);

// As ResultOf, with a group for each element. Preconditions: the window and the spec that the
// reduction was bound with come from PrepareMoving, and the part is not the counts.
Array MovingResultOf(const BoundReduction& reduction, const MovingWindow& window, size_t output = 0,
                     ResultPart part = ResultPart::kValues);

}  // namespace tenfold
