// A way to store float32 values in few bits: in blocks, each with its own scales.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tenfold {

inline constexpr int64_t kMaxBlockValues = 256;

struct BlockFormat {
  std::string_view name;
  int64_t values = 0;  // In one block: a power of two, up to kMaxBlockValues.
  int64_t bytes = 0;
  // Writes the values of `count` blocks. Nothing needs to be aligned.
  void (*decode)(const std::byte* blocks, int64_t count, std::byte* out) = nullptr;
};

}  // namespace tenfold
