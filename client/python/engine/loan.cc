#include "client/python/engine/loan.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "tenfold/core/tensor/tensor.h"

namespace tenfold::python {
namespace {

// How far the lowest address of a buffer's elements is below that of the first.
int64_t BytesBefore(const Py_buffer& buffer) {
  int64_t before = 0;
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    before -= std::min<int64_t>(buffer.strides[axis], 0) * (buffer.shape[axis] - 1);
  }
  return before;
}

class GatheredSource final : public ByteSource {
 public:
  GatheredSource(TensorView bytes, int word_bytes)
      : bytes_(std::move(bytes)), word_bytes_(word_bytes) {}

  [[nodiscard]] int64_t size() const override { return ElementCount(bytes_.layout.shape); }

  [[nodiscard]] const std::byte* InPlace(int64_t, int64_t) const override { return nullptr; }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    TENFOLD_RETURN_IF_ERROR(CopyElements(bytes_, offset, out));
    for (size_t at = 0; word_bytes_ > 1 && at < out.size(); at += word_bytes_) {
      std::ranges::reverse(out.subspan(at, word_bytes_));
    }
    return absl::OkStatus();
  }

 private:
  TensorView bytes_;  // An element's bytes are its last axis.
  size_t word_bytes_;
};

}  // namespace

Loan::Loan(nanobind::handle object) {
  // Asking for no format lets NumPy export every dtype, also bfloat16.
  if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_STRIDES) != 0)
    nanobind::raise_python_error();
}

Loan::~Loan() { PyBuffer_Release(&buffer_); }

SharedBytes Loan::InPlace() const {
  if (buffer_.len == 0) return MemorySource({});
  size_t size = buffer_.itemsize;
  for (int axis = 0; axis < buffer_.ndim; ++axis) {
    size += std::abs(buffer_.strides[axis]) * (buffer_.shape[axis] - 1);
  }
  return MemorySource({static_cast<const std::byte*>(buffer_.buf) - BytesBefore(buffer_), size});
}

SharedBytes Loan::Gathered(int word_bytes) const {
  Layout layout{.dtype = DType::kUint8, .offset = BytesBefore(buffer_)};
  for (int axis = 0; axis < buffer_.ndim; ++axis) {
    if (buffer_.shape[axis] == 1) continue;
    layout.shape.push_back(buffer_.shape[axis]);
    layout.strides.push_back(buffer_.strides[axis]);
  }
  layout.shape.push_back(buffer_.itemsize);
  layout.strides.push_back(1);
  return std::make_shared<GatheredSource>(TensorView{std::move(layout), InPlace()}, word_bytes);
}

}  // namespace tenfold::python
