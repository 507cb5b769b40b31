#include "tenfold/core/tensor/tensor.h"

#include <sys/mman.h>

#include <new>

#include "tenfold/core/tensor/gather.h"

namespace tenfold {
namespace {

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;

// Large buffers ask for huge pages, since faulting in small ones costs more than filling them.
std::shared_ptr<std::byte> Allocate(size_t bytes) {
  const bool large = bytes >= 2 * kHugePageBytes;
  const std::align_val_t alignment{large ? kHugePageBytes : kCacheLineBytes};
  auto* buffer = static_cast<std::byte*>(::operator new(bytes, alignment));
  if (large) madvise(buffer, bytes - bytes % kHugePageBytes, MADV_HUGEPAGE);
  return {buffer, [alignment](std::byte* memory) { ::operator delete(memory, alignment); }};
}

}  // namespace

// The run is the end of a line, whole lines and the start of one.
absl::Status CopyElements(const TensorView& view, int64_t first, std::span<std::byte> out) {
  constexpr int64_t kLinesAtOnce = 1024;
  if (out.empty()) return absl::OkStatus();
  const Layout& layout = view.layout;
  const int64_t size = SizeOf(layout.dtype);
  Walk columns;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    columns.AddAxis(layout.shape[axis], layout.strides[axis]);
  }
  const int64_t length = columns.run_length();
  Walk lines(layout.offset);
  for (int64_t axis = 0, left = ElementCount(layout.shape); left > length; ++axis) {
    lines.AddAxis(layout.shape[axis], layout.strides[axis]);
    left /= layout.shape[axis];
  }
  Gatherer gatherer;
  while (!out.empty()) {
    const int64_t left = std::ssize(out) / size;
    const Range run = {first % length, std::min(length - first % length, left)};
    const int64_t count = run.count < length ? 1 : std::min(left / length, kLinesAtOnce);
    TENFOLD_RETURN_IF_ERROR(gatherer.Copy(*view.bytes, size, lines, {first / length, count},
                                          columns, run, out.data(), run.count * size));
    first += count * run.count;
    out = out.subspan(count * run.count * size);
  }
  return absl::OkStatus();
}

Tensor::Tensor(DType dtype, Dims shape)
    : dtype_(dtype), shape_(std::move(shape)), byte_count_(ElementCount(shape_) * SizeOf(dtype)) {
  buffer_ = Allocate(byte_count_);
}

absl::StatusOr<Tensor> Tensor::CopyOf(const TensorView& view) {
  Tensor copy(view.layout.dtype, view.layout.shape);
  TENFOLD_RETURN_IF_ERROR(CopyElements(view, 0, copy.mutable_bytes()));
  TENFOLD_RETURN_IF_ERROR(view.bytes->CheckUnchanged());
  return copy;
}

Scalar Tensor::ScalarAt(int64_t index) const {
  assert(index >= 0 && index < size());
  return LoadScalar(dtype_, buffer_.get() + index * SizeOf(dtype_));
}

TensorView Tensor::view() const {
  return {Layout::RowMajor(dtype_, shape_), MemorySource(bytes(), buffer_)};
}

}  // namespace tenfold
