// Reads a tensor that has no header. The other formats end here too. Thread-safe.
#pragma once

#include "tenfold/core/tensor/raw_format.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold {

// The view's buffer is exactly the tensor's bytes, little-endian. Errors name "raw.shape" or
// "raw.byte_offset".
absl::StatusOr<TensorView> ParseRaw(const SharedBytes& file, const RawFormat& format);

}  // namespace tenfold
