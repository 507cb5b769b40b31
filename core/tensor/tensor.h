// TensorView describes a tensor in someone's buffer. Tensor owns a row-major one.
#pragma once

#include <cassert>
#include <memory>
#include <span>
#include <utility>

#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/layout.h"
#include "tenfold/core/tensor/scalar.h"

namespace tenfold {

struct TensorView {
  Layout layout;
  SharedBytes bytes;

  // Borrows row-major `values`.
  template <typename T>
  static TensorView Of(std::span<T> values, Dims shape) {
    return {Layout::RowMajor(DTypeOf<T>(), std::move(shape)), MemorySource(std::as_bytes(values))};
  }
};

// Copies elements [first, first + out.size() / element size) of `view`, in row-major order.
// Precondition: the view passes CheckLayout and has those elements.
absl::Status CopyElements(const TensorView& view, int64_t first, std::span<std::byte> out);

// Copies share the buffer.
class Tensor {
 public:
  Tensor() = default;
  // Allocates, aligned to 64 bytes, without initializing.
  // Precondition: `shape` passes CheckShape, and its bytes fit.
  Tensor(DType dtype, Dims shape);

  // A row-major copy. Precondition: the view passes CheckLayout, and its elements fit in memory.
  static absl::StatusOr<Tensor> CopyOf(const TensorView& view);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return {buffer_.get(), byte_count_}; }
  [[nodiscard]] std::span<std::byte> mutable_bytes() { return {buffer_.get(), byte_count_}; }

  // Precondition: T is the dtype's type.
  template <typename T>
  [[nodiscard]] std::span<const T> values() const {
    assert(DTypeOf<T>() == dtype_);
    return {reinterpret_cast<const T*>(buffer_.get()), byte_count_ / sizeof(T)};
  }

  template <typename T>
  [[nodiscard]] std::span<T> mutable_values() {
    assert(DTypeOf<T>() == dtype_);
    return {reinterpret_cast<T*>(buffer_.get()), byte_count_ / sizeof(T)};
  }

  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(byte_count_) / SizeOf(dtype_); }

  // Element `index` in row-major order, whatever the dtype. Precondition: it exists.
  [[nodiscard]] Scalar ScalarAt(int64_t index) const;
  [[nodiscard]] double DoubleAt(int64_t index) const { return ToDouble(ScalarAt(index)); }

  // The view keeps the buffer alive.
  [[nodiscard]] TensorView view() const;

 private:
  DType dtype_ = DType::kFloat32;
  Dims shape_ = {0};
  std::shared_ptr<std::byte> buffer_;
  size_t byte_count_ = 0;
};

}  // namespace tenfold
