// Views that a request applies to its tensor before the reduction.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "tenfold/core/tensor/tensor.h"

namespace tenfold {

struct ReshapeView {
  Dims shape;  // One extent may be -1.
};
struct TransposeView {
  std::optional<Dims> permutation;  // Absent: reversed.
};
struct BroadcastView {
  Dims shape;
};
struct NarrowView {
  int64_t axis = 0;
  int64_t start = 0;
  int64_t length = 0;
};
struct SliceView {
  struct Range {
    std::optional<int64_t> start;
    std::optional<int64_t> stop;
    int64_t step = 1;
  };
  std::vector<Range> ranges;  // Python's slices, for the leading axes; the others stay whole.
};

using View = std::variant<ReshapeView, TransposeView, BroadcastView, NarrowView, SliceView>;

inline constexpr int kMaxViews = 32;

// The shape after one view. Errors name a member of `field`. Precondition: `shape` passes
// CheckShape.
absl::StatusOr<Dims> ViewShape(const Dims& shape, const View& view, std::string_view field);

// The viewed layout over the same buffer, or nothing if a reshape has no strides that express it.
// Errors name "views[i]". Precondition: `layout` passes CheckLayout.
absl::StatusOr<std::optional<Layout>> ViewLayout(const Layout& layout, std::span<const View> views);

// Never copies: where strides cannot express a reshape, the result's source gathers as it is read.
// Precondition: the tensor passes CheckLayout.
absl::StatusOr<TensorView> ApplyViews(const TensorView& tensor, std::span<const View> views);

}  // namespace tenfold
