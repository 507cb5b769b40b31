#include "tenfold/core/tensor/layout.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tenfold {
namespace {

std::string Member(std::string_view field, std::string_view member) {
  return std::string(field).append(".").append(member);
}

// The lowest and highest element addressed, unless one of them overflows.
std::optional<std::pair<int64_t, int64_t>> AddressedRange(const Layout& layout) {
  int64_t lowest = layout.offset;
  int64_t highest = layout.offset;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(layout.shape[axis] - 1, layout.strides[axis], &reach)) return {};
    int64_t& end = reach < 0 ? lowest : highest;
    if (__builtin_add_overflow(end, reach, &end)) return {};
  }
  return std::pair(lowest, highest);
}

}  // namespace

Layout Layout::RowMajor(DType dtype, Dims shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return {dtype, std::move(shape), std::move(strides), 0};
}

absl::Status CheckShape(const Dims& shape, std::string_view field) {
  if (shape.size() > kMaxRank) {
    return InvalidField(
        field, absl::StrFormat("rank %d is too high; the limit is %d", shape.size(), kMaxRank));
  }
  int64_t product = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) {
      return InvalidField(
          absl::StrFormat("%s[%d]", field, axis),
          absl::StrFormat("extent %d is negative; extents must be 0 or more", shape[axis]));
    }
    if (__builtin_mul_overflow(product, std::max<int64_t>(shape[axis], 1), &product)) {
      return InvalidField(field, "the size of shape " + FormatShape(shape) +
                                     " overflows; the product of its nonzero extents must be "
                                     "below 2^63");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLayout(const Layout& layout, int64_t buffer_bytes, std::string_view field) {
  TENFOLD_RETURN_IF_ERROR(CheckShape(layout.shape, Member(field, "shape")));
  if (layout.strides.size() != layout.shape.size()) {
    return InvalidField(Member(field, "strides"),
                        absl::StrFormat("%d strides for rank %d; give one per axis",
                                        layout.strides.size(), layout.shape.size()));
  }
  if (layout.offset < 0) {
    return InvalidField(
        Member(field, "offset"),
        absl::StrFormat("offset %d is negative; it must be 0 or more", layout.offset));
  }
  const int64_t count = ElementCount(layout.shape);
  if (count == 0) return absl::OkStatus();

  const int64_t available = buffer_bytes / SizeOf(layout.dtype);
  const auto range = AddressedRange(layout);
  if (range && range->first >= 0 && range->second < available) return absl::OkStatus();

  if (layout == Layout::RowMajor(layout.dtype, layout.shape)) {
    return InvalidField(
        Member(field, "data"),
        absl::StrFormat("%d bytes are too few; shape %s needs %d elements of %d bytes each",
                        buffer_bytes, FormatShape(layout.shape), count, SizeOf(layout.dtype)));
  }
  if (layout.offset >= available) {
    return InvalidField(Member(field, "offset"),
                        absl::StrFormat("offset %d is outside the buffer, which holds %d elements",
                                        layout.offset, available));
  }
  const std::string reached =
      range ? absl::StrFormat("element %d", range->first < 0 ? range->first : range->second)
            : "an element beyond 64 bits";
  return InvalidField(
      Member(field, "strides"),
      absl::StrFormat("strides %s with shape %s and offset %d address %s, outside the buffer, "
                      "which holds %d elements",
                      FormatShape(layout.strides), FormatShape(layout.shape), layout.offset,
                      reached, available));
}

absl::StatusOr<Layout> BroadcastLayout(const Layout& layout, const Dims& shape,
                                       std::string_view field) {
  const auto mismatch = [&] {
    return InvalidField(field, absl::StrFormat("shape %s does not broadcast to %s; counting from "
                                               "the last axis, each extent must match or be 1",
                                               FormatShape(layout.shape), FormatShape(shape)));
  };
  if (layout.shape.size() > shape.size()) return mismatch();
  Layout broadcast{layout.dtype, shape, Dims(shape.size(), 0), layout.offset};
  const size_t added = shape.size() - layout.shape.size();
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == shape[added + axis]) {
      broadcast.strides[added + axis] = layout.strides[axis];
    } else if (layout.shape[axis] != 1) {
      return mismatch();
    }
  }
  return broadcast;
}

absl::StatusOr<Dims> CommonShape(const Dims& a, const Dims& b, std::string_view field) {
  Dims shape = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = shape[shape.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] == 1 || shorter[axis] == extent) continue;
    return InvalidField(field, absl::StrFormat("got %s and %s; to broadcast, extents counted from "
                                               "the last axis must match or be 1",
                                               FormatShape(a), FormatShape(b)));
  }
  return shape;
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, int64_t rank, std::string_view field) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  const std::string allowed =
      rank == 0 ? "there are no axes" : absl::StrFormat("axes run from %d to %d", -rank, rank - 1);
  return InvalidField(
      field, absl::StrFormat("axis %d is out of range for rank %d; %s", axis, rank, allowed));
}

bool IsContiguous(const Layout& layout) {
  if (ElementCount(layout.shape) == 0) return true;
  int64_t expected = 1;
  for (size_t axis = layout.shape.size(); axis-- > 0;) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != expected) return false;
    expected *= layout.shape[axis];
  }
  return true;
}

int64_t ElementCount(const Dims& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

std::string FormatShape(const Dims& shape) {
  return "(" + absl::StrJoin(shape, ", ") + (shape.size() == 1 ? ",)" : ")");
}

}  // namespace tenfold
