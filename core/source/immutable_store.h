// A remote store whose objects never change, with what describes them kept in the cache: the
// metadata of Zarr arrays and groups, and the size and first block of each file. New stores and
// files may still appear, so listings are not kept. Thread-safe.
#pragma once

#include "tenfold/core/source/place.h"

namespace tenfold::source {

// Precondition: the place has a cache.
SharedStore ImmutableStoreAt(const Place& place);

}  // namespace tenfold::source
