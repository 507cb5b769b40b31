// The compressions that FITS defines for tiles of integers. Each fills `out` or gives a bare cause.
// Thread-safe.
#pragma once

#include <cstdint>
#include <span>

#include "tenfold/core/tensor/status.h"

namespace tenfold::image {

// Pixels of one byte are unsigned. Preconditions: `pixel_bytes` is 1, 2 or 4, and `block` positive.
absl::Status ExpandRice(std::span<const std::byte> in, int64_t pixel_bytes, int64_t block,
                        std::span<int32_t> out);

absl::Status ExpandPlio(std::span<const std::byte> in, std::span<int32_t> out);

// `smooths` says that the file asks for lossy tiles to be smoothed, which is refused.
absl::Status ExpandHcompress(std::span<const std::byte> in, bool smooths, std::span<int32_t> out);
// The most that it takes for each pixel, beside `out`.
inline constexpr int64_t kHcompressBytesPerPixel = 18;

}  // namespace tenfold::image
