// Opening a remote file fetches its first block. This keeps that in the cache, so that opening it
// again asks only for its version, or on an immutable mount for nothing. Thread-safe.
#pragma once

#include "tenfold/core/source/place.h"

namespace tenfold::source {

// As Store::Open, for the place's own key.
absl::StatusOr<Store::Object> OpenObjectAt(const Place& place);

}  // namespace tenfold::source
