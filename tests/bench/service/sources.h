// Large inputs for the service benchmark, and the plain TCP copy that streams are measured against.
#pragma once

#include "tenfold/core/tensor/tensor.h"

namespace tenfold::bench {

inline constexpr int64_t kMiB = int64_t{1} << 20;

// `size` bytes that repeat `period`, but for the last MiB, which is `tail`. All are whole MiB.
SharedBytes RepeatingSource(Tensor period, Tensor tail, int64_t size);

// Writes `source` to a loopback socket a MiB at a time, while another thread reads it.
absl::Status CopyOverTcp(const ByteSource& source);

}  // namespace tenfold::bench
