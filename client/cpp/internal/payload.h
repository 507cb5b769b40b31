// Chooses the bytes that travel for a tensor: its own, in the order they lie in memory, without
// those that the view skips or repeats. A Payload borrows the tensor's source; it copies nothing.
#pragma once

#include <utility>

#include "tenfold/core/tensor/tensor.h"

namespace tenfold::client_internal {

class Payload {
 public:
  // Precondition: `tensor` passes CheckLayout.
  static Payload Of(const TensorView& tensor);

  // Two buffers that correspond element for element. Precondition: the shapes are equal.
  static std::pair<Payload, Payload> Paired(const TensorView& data, const TensorView& mask);

  // The tensor's layout over the buffer that is sent.
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int64_t element_count() const { return ElementCount(buffer_.layout.shape); }
  [[nodiscard]] int64_t byte_count() const { return element_count() * SizeOf(layout_.dtype); }

  // The address of these elements of the buffer if they are one run of memory, else null.
  [[nodiscard]] const std::byte* InPlace(int64_t first, int64_t count) const;
  absl::Status CopyTo(int64_t first, std::span<std::byte> out) const;

 private:
  Payload(Layout layout, TensorView buffer)
      : layout_(std::move(layout)), buffer_(std::move(buffer)) {}

  static Payload InOrderOf(const Dims& guide_strides, const TensorView& tensor, bool keep_repeats);

  Layout layout_;
  TensorView buffer_;  // Its elements, in row-major order, are what is sent.
};

}  // namespace tenfold::client_internal
