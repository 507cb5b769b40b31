// A row-major tensor at a known place in a file. The other formats end here too. Thread-safe.
#pragma once

#include "tenfold/core/tensor/tensor.h"

namespace tenfold {

struct RawFormat {
  DType dtype = DType::kFloat32;
  Dims shape;
  int64_t byte_offset = 0;
  bool big_endian = false;
};

// The view's buffer is exactly the tensor's bytes, little-endian. Errors name "raw.shape" or
// "raw.byte_offset".
absl::StatusOr<TensorView> ParseRaw(const SharedBytes& file, const RawFormat& format);

}  // namespace tenfold
