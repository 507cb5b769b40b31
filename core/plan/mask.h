// The rules for a mask of missing elements, wherever one is taken. Thread-safe.
#pragma once

#include "tenfold/core/tensor/tensor.h"

namespace tenfold {

// Checks an untrusted mask, and gives it `shape`. Errors name "mask" or a member of it.
absl::StatusOr<TensorView> BroadcastMask(TensorView mask, const Dims& shape);

}  // namespace tenfold
