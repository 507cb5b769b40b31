#include "client/cpp/internal/payload.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace tenfold::client_internal {

Payload Payload::InOrderOf(const Dims& guide_strides, const TensorView& tensor, bool keep_repeats) {
  const Layout& source = tensor.layout;
  Layout sent = Layout::RowMajor(source.dtype, source.shape);
  if (ElementCount(source.shape) == 0) return {sent, {sent, tensor.bytes}};

  Dims innermost_first(source.shape.size());
  std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
  std::ranges::stable_sort(innermost_first, {},
                           [&](int64_t axis) { return std::abs(guide_strides[axis]); });

  Layout buffer{.dtype = source.dtype, .offset = source.offset};
  int64_t step = 1;
  for (const int64_t axis : innermost_first) {
    const int64_t extent = source.shape[axis];
    if (extent == 1) continue;
    if (source.strides[axis] == 0 && !keep_repeats) {
      sent.strides[axis] = 0;
      continue;
    }
    const bool backwards = guide_strides[axis] < 0;
    if (backwards) {
      buffer.offset += (extent - 1) * source.strides[axis];
      sent.offset += (extent - 1) * step;
    }
    buffer.shape.insert(buffer.shape.begin(), extent);
    buffer.strides.insert(buffer.strides.begin(), (backwards ? -1 : 1) * source.strides[axis]);
    sent.strides[axis] = backwards ? -step : step;
    step *= extent;
  }
  return {std::move(sent), {std::move(buffer), tensor.bytes}};
}

Payload Payload::Of(const TensorView& tensor) {
  Payload packed = InOrderOf(tensor.layout.strides, tensor, /*keep_repeats=*/false);
  if (packed.element_count() == 0) return packed;

  // Where elements overlap, as in sliding windows, the run that they span is the shorter.
  const Layout& buffer = packed.buffer_.layout;
  int64_t span = 1;
  for (size_t i = 0; i < buffer.shape.size(); ++i)
    span += (buffer.shape[i] - 1) * buffer.strides[i];
  if (span >= packed.element_count()) return packed;
  Layout sent = tensor.layout;
  sent.offset -= buffer.offset;
  return {std::move(sent), {{buffer.dtype, {span}, {1}, buffer.offset}, tensor.bytes}};
}

std::pair<Payload, Payload> Payload::Paired(const TensorView& data, const TensorView& mask) {
  return {InOrderOf(data.layout.strides, data, /*keep_repeats=*/true),
          InOrderOf(data.layout.strides, mask, /*keep_repeats=*/true)};
}

const std::byte* Payload::InPlace(int64_t first, int64_t count) const {
  const Layout& buffer = buffer_.layout;
  if (!IsContiguous(buffer)) return nullptr;
  const int64_t size = SizeOf(buffer.dtype);
  return buffer_.bytes->InPlace((buffer.offset + first) * size, count * size);
}

absl::Status Payload::CopyTo(int64_t first, std::span<std::byte> out) const {
  return CopyElements(buffer_, first, out);
}

}  // namespace tenfold::client_internal
