// Gives the storage of an opened array its identity in the cache, and keeps its decoded chunks
// there. Thread-safe.
#pragma once

#include <memory>

#include "tenfold/core/cache/digest.h"
#include "tenfold/core/graph/array.h"
#include "tenfold/core/source/place.h"
#include "tenfold/core/store/version_ledger.h"

namespace tenfold::source {

// The same elements. Within the place, `content` must tell the stored array from any other, and
// from any other version of itself, apart from the objects that `ledger` follows if it is not null.
// Without a cache, it is `array` itself.
Array WithCache(const Array& array, const Place& place, const cache::Digest& content,
                const std::shared_ptr<VersionLedger>& ledger = nullptr);

}  // namespace tenfold::source
