// Zarr 2 and 3: a group with all that lies below it, or one array. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"

namespace tenfold::format {

// Reads nothing and keeps nothing, so each call sees the store as it is then, and is NOT_FOUND if
// `key` is no Zarr directory. A Variable remembers the indexes of shards: it serves one reading.
SharedContainer OpenZarr(SharedStore store, std::string key);

}  // namespace tenfold::format
