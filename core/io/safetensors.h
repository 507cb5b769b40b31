// The .safetensors format. Thread-safe.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tenfold/core/io/stored.h"

namespace tenfold {

inline constexpr int64_t kMaxSafetensorsHeaderBytes = int64_t{8} << 20;
inline constexpr size_t kMaxSafetensorsTensors = 100'000;

struct SafetensorsHeader {
  std::map<std::string, absl::StatusOr<StoredTensor>, std::less<>> tensors;
  std::string metadata_json;
};

absl::StatusOr<SafetensorsHeader> DescribeSafetensors(const ByteSource& file);

// Reads only the header, which is untrusted. `name` may be empty if the file holds one tensor;
// errors about it have the field "name". The view's buffer is exactly that tensor's elements.
absl::StatusOr<TensorView> ParseSafetensors(const SharedBytes& file, std::string_view name);

}  // namespace tenfold
