// Refuses a small request that describes huge work or a huge result. Strides of 0 and broadcast
// views address far more elements than were sent, and reducing an axis of extent 0 makes groups
// out of no data at all.
#pragma once

#include <cstdint>
#include <string_view>

#include "tenfold/core/plan/plan.h"

namespace tenfold {

struct CostLimits {
  // A tensor may always address as many elements as its buffer holds, and up to this many if more.
  int64_t max_expanded_elements = int64_t{1} << 30;
  int64_t max_result_bytes = int64_t{1} << 30;
};

// `shape` is what will be read: the shape after any views, and for a partial result the part's, not
// the plan's. `buffer_bytes` is the size of the buffer before any views. Errors name `field`.
// Precondition: `shape` passes CheckShape.
absl::Status CheckWork(DType dtype, const Dims& shape, int64_t buffer_bytes,
                       const CostLimits& limits, std::string_view field);

// `bytes` is ResultBytes(plan), or the size of a state or a cotangent. Errors name `field`.
absl::Status CheckResultBytes(int64_t bytes, const CostLimits& limits, std::string_view field);

}  // namespace tenfold
