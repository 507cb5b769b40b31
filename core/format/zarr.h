// Zarr 2 and 3: a group with all that lies below it, or one array. Thread-safe.
#pragma once

#include "tenfold/core/format/container.h"

namespace tenfold::format {

// Never waits: the calls are NOT_FOUND if `key` is no Zarr directory. Each sees the store as it is
// then, except that a remote store's node named `wanted` is asked for at once, and read only once.
// A Variable remembers the indexes of shards: it serves one reading.
SharedContainer OpenZarr(SharedStore store, std::string key,
                         std::optional<std::string> wanted = std::nullopt);

}  // namespace tenfold::format
