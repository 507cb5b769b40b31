// The .safetensors format. Thread-safe.
#pragma once

#include <string_view>

#include "tenfold/core/tensor/tensor.h"

namespace tenfold {

inline constexpr int64_t kMaxSafetensorsHeaderBytes = int64_t{8} << 20;

// Reads only the header, which is untrusted. `name` may be empty if the file holds one tensor;
// errors about it have the field "name". The view's buffer is exactly that tensor's bytes.
absl::StatusOr<TensorView> ParseSafetensors(const SharedBytes& file, std::string_view name);

}  // namespace tenfold
