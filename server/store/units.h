// The units of time and size that the server counts in.
#pragma once

#include <chrono>
#include <cstdint>

namespace tenfold::server {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;

}  // namespace tenfold::server
