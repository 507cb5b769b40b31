// A remote store whose objects never change, with the metadata of its Zarr arrays and groups kept
// in the cache. New stores and files may still appear, so listings are not kept. Thread-safe.
#pragma once

#include "tenfold/core/source/place.h"

namespace tenfold::source {

// Precondition: the place has a cache.
SharedStore ImmutableStoreAt(const Place& place);

}  // namespace tenfold::source
