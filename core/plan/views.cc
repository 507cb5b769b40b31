#include "tenfold/core/plan/views.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "absl/strings/str_format.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

// A view's result. `strided` is false for a reshape that strides cannot express, whose layout is
// then row-major over the input's elements, taken in order.
struct Viewed {
  Layout layout;
  bool strided = true;
};

// The elements of a tensor in row-major order, fetched as they are read.
class GatheredSource final : public ByteSource {
 public:
  explicit GatheredSource(TensorView tensor) : tensor_(std::move(tensor)) {}

  [[nodiscard]] int64_t size() const override {
    return ElementCount(tensor_.layout.shape) * SizeOf(tensor_.layout.dtype);
  }

  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    return CopyElements(tensor_, offset / SizeOf(tensor_.layout.dtype), out);
  }

  // Reading through gaps would multiply the work at each of a chain of these.
  [[nodiscard]] int64_t cheap_gap_bytes() const override { return 0; }

 private:
  TensorView tensor_;
};

absl::StatusOr<Dims> ResolveReshape(const Dims& from, const Dims& to, const std::string& field) {
  Dims shape = to;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  if (std::ranges::count(shape, -1) != 0) {
    return InvalidField(field, "more than one extent is -1; at most one may be");
  }
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, field));
  const int64_t count = ElementCount(from);
  const int64_t known = ElementCount(shape);
  if (open != shape.end() && known == 0) {
    return InvalidField(field, "-1 beside an extent of 0 could be anything; give every extent");
  }
  if (open != shape.end()) *open = count / known;
  if (ElementCount(shape) != count) {
    return InvalidField(field, absl::StrFormat("shape %s cannot hold the %d elements of shape %s; "
                                               "the element counts must be equal",
                                               FormatShape(to), count, FormatShape(from)));
  }
  return shape;
}

// Works from the last axis. Each new axis takes its extent out of a run of evenly spaced elements,
// which may grow by an old axis only if that axis continues the spacing.
std::optional<Dims> ReshapedStrides(const Layout& from, const Dims& shape) {
  Dims strides(shape.size(), 0);
  size_t next = from.shape.size();
  int64_t run = 1;
  int64_t step = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      const int64_t extent = from.shape[--next];
      if (extent == 1) continue;
      if (run == 1) {
        step = from.strides[next];
      } else if (from.strides[next] - step != step * (run - 1)) {
        return std::nullopt;
      }
      run *= extent;
    }
    strides[axis] = step;
    run /= shape[axis];
    if (run > 1) step *= shape[axis];
  }
  return strides;
}

absl::StatusOr<Viewed> Apply(const Layout& from, const ReshapeView& view,
                             const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(Dims shape,
                           ResolveReshape(from.shape, view.shape, field + ".reshape.shape"));
  Layout layout = Layout::RowMajor(from.dtype, std::move(shape));
  if (!IsContiguous(from)) {
    std::optional<Dims> strides = ReshapedStrides(from, layout.shape);
    if (!strides) return Viewed{std::move(layout), false};
    layout.strides = *std::move(strides);
  }
  layout.offset = from.offset;
  return Viewed{std::move(layout)};
}

absl::StatusOr<Viewed> Apply(const Layout& from, const TransposeView& view,
                             const std::string& field) {
  Layout layout = from;
  if (!view.permutation) {
    std::ranges::reverse(layout.shape);
    std::ranges::reverse(layout.strides);
    return Viewed{std::move(layout)};
  }
  const Dims& order = *view.permutation;
  const int64_t rank = std::ssize(from.shape);
  if (std::ssize(order) != rank) {
    return InvalidField(
        field + ".transpose.permutation",
        absl::StrFormat("%d axes for rank %d; give each axis once", order.size(), rank));
  }
  std::bitset<kMaxRank> seen;
  for (size_t index = 0; index < order.size(); ++index) {
    const std::string entry = absl::StrFormat("%s.transpose.permutation[%d]", field, index);
    TENFOLD_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(order[index], rank, entry));
    if (seen[axis]) {
      return InvalidField(entry, absl::StrFormat("axis %d is repeated for rank %d; give each axis "
                                                 "once",
                                                 order[index], rank));
    }
    seen.set(axis);
    layout.shape[index] = from.shape[axis];
    layout.strides[index] = from.strides[axis];
  }
  return Viewed{std::move(layout)};
}

absl::StatusOr<Viewed> Apply(const Layout& from, const BroadcastView& view,
                             const std::string& field) {
  const std::string member = field + ".broadcast.shape";
  TENFOLD_RETURN_IF_ERROR(CheckShape(view.shape, member));
  TENFOLD_ASSIGN_OR_RETURN(Layout layout, BroadcastLayout(from, view.shape, member));
  return Viewed{std::move(layout)};
}

// Keeps `count` indices of `axis`: start, start + step and so on.
void Select(Layout& layout, size_t axis, int64_t start, int64_t count, int64_t step) {
  if (count > 0) layout.offset += start * layout.strides[axis];
  if (count > 1) layout.strides[axis] *= step;
  layout.shape[axis] = count;
}

absl::StatusOr<Viewed> Apply(const Layout& from, const NarrowView& view, const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(
      const int axis, NormalizeAxis(view.axis, std::ssize(from.shape), field + ".narrow.axis"));
  const int64_t extent = from.shape[axis];
  if (view.start < 0 || view.start > extent) {
    return InvalidField(field + ".narrow.start",
                        absl::StrFormat("%d is outside axis %d; it runs from 0 to the extent, %d",
                                        view.start, axis, extent));
  }
  if (view.length < 0 || view.length > extent - view.start) {
    return InvalidField(
        field + ".narrow.length",
        absl::StrFormat("%d from start %d leaves axis %d, of extent %d; it runs from 0 to %d",
                        view.length, view.start, axis, extent, extent - view.start));
  }
  Layout layout = from;
  Select(layout, axis, view.start, view.length, 1);
  return Viewed{std::move(layout)};
}

absl::StatusOr<Viewed> Apply(const Layout& from, const SliceView& view, const std::string& field) {
  if (view.ranges.size() > from.shape.size()) {
    return InvalidField(field + ".slice.ranges",
                        absl::StrFormat("%d ranges for rank %d; give at most one per axis",
                                        view.ranges.size(), from.shape.size()));
  }
  Layout layout = from;
  for (size_t axis = 0; axis < view.ranges.size(); ++axis) {
    const SliceView::Range& range = view.ranges[axis];
    if (range.step == 0) {
      return InvalidField(absl::StrFormat("%s.slice.ranges[%d].step", field, axis),
                          "the step is 0; it must be positive or negative");
    }
    const int64_t extent = from.shape[axis];
    const bool forward = range.step > 0;
    const int64_t lowest = forward ? 0 : -1;
    const int64_t highest = lowest + extent;
    const auto clamp = [&](int64_t index) {
      return std::clamp(index < 0 ? index + extent : index, lowest, highest);
    };
    const int64_t start = range.start ? clamp(*range.start) : forward ? lowest : highest;
    const int64_t stop = range.stop ? clamp(*range.stop) : forward ? highest : lowest;
    const bool empty = forward ? stop <= start : stop >= start;
    const int64_t last = forward ? stop - 1 : stop + 1;
    Select(layout, axis, start, empty ? 0 : (last - start) / range.step + 1, range.step);
  }
  return Viewed{std::move(layout)};
}

absl::StatusOr<Viewed> ApplyView(Layout from, const View& view, const std::string& field) {
  // Nothing bounds the strides of a tensor that has no elements, so they are not computed with.
  if (ElementCount(from.shape) == 0) std::ranges::fill(from.strides, 0);
  return std::visit([&](const auto& kind) { return Apply(from, kind, field); }, view);
}

absl::Status CheckViewCount(std::span<const View> views) {
  if (views.size() <= kMaxViews) return absl::OkStatus();
  return InvalidField(
      "views", absl::StrFormat("%d views are too many; the limit is %d", views.size(), kMaxViews));
}

std::string ViewField(size_t index) { return absl::StrFormat("views[%d]", index); }

}  // namespace

absl::StatusOr<Dims> ViewShape(const Dims& shape, const View& view, std::string_view field) {
  TENFOLD_ASSIGN_OR_RETURN(
      Viewed viewed, ApplyView(Layout::RowMajor(DType::kUint8, shape), view, std::string(field)));
  return std::move(viewed.layout.shape);
}

absl::StatusOr<std::optional<Layout>> ViewLayout(const Layout& layout,
                                                 std::span<const View> views) {
  TENFOLD_RETURN_IF_ERROR(CheckViewCount(views));
  Viewed viewed{layout};
  bool strided = true;
  for (size_t index = 0; index < views.size(); ++index) {
    TENFOLD_ASSIGN_OR_RETURN(viewed, ApplyView(viewed.layout, views[index], ViewField(index)));
    strided = strided && viewed.strided;
  }
  return strided ? std::optional(std::move(viewed.layout)) : std::nullopt;
}

absl::StatusOr<TensorView> ApplyViews(const TensorView& tensor, std::span<const View> views) {
  TENFOLD_RETURN_IF_ERROR(CheckViewCount(views));
  TensorView result = tensor;
  for (size_t index = 0; index < views.size(); ++index) {
    TENFOLD_ASSIGN_OR_RETURN(Viewed viewed,
                             ApplyView(result.layout, views[index], ViewField(index)));
    if (!viewed.strided) {
      const Layout& layout = viewed.layout;
      if (SaturatingMultiply(ElementCount(layout.shape), SizeOf(layout.dtype)) == kSaturated) {
        return InvalidField(ViewField(index) + ".reshape.shape",
                            "the size of shape " + FormatShape(layout.shape) +
                                " overflows; its bytes must number less than 2^63");
      }
      result.bytes = std::make_shared<GatheredSource>(result);
    }
    result.layout = std::move(viewed.layout);
  }
  return result;
}

}  // namespace tenfold
