#include "tenfold/core/tensor/tensor.h"

#include <sys/mman.h>

#include <new>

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
