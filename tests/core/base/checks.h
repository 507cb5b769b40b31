// Assertions and small helpers that these tests share.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/tensor/tensor.h"

namespace tenfold {

// An empty `field` expects an error that names none.
inline testing::AssertionResult Refused(
    const absl::Status& status, std::string_view field, std::string_view text,
    absl::StatusCode code = absl::StatusCode::kInvalidArgument) {
  if (status.code() == code && FieldOf(status).value_or("") == field &&
      std::string(status.message()).find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << status;
}

template <typename T>
testing::AssertionResult Refused(const absl::StatusOr<T>& result, std::string_view field,
                                 std::string_view text,
                                 absl::StatusCode code = absl::StatusCode::kInvalidArgument) {
  return Refused(result.status(), field, text, code);
}

inline std::vector<double> Doubles(const TensorView& view) {
  const Tensor tensor = Tensor::CopyOf(view).value();
  std::vector<double> values(tensor.size());
  for (int64_t index = 0; index < tensor.size(); ++index) values[index] = tensor.DoubleAt(index);
  return values;
}

// The indices of element number `flat` in row-major order.
inline Dims Unravel(int64_t flat, const Dims& shape) {
  Dims indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) {
    indices[axis] = flat % shape[axis];
  }
  return indices;
}

inline int64_t AddressOf(const Dims& indices, const Layout& layout) {
  int64_t address = layout.offset;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    address += indices[axis] * layout.strides[axis];
  }
  return address;
}

}  // namespace tenfold
