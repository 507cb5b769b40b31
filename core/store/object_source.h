// One version of an object as a source of bytes, read through its store. It holds no descriptor and
// no mapping, so it can be kept for long. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/store/store.h"

namespace tenfold {

// Small reads of a remote object fetch blocks of this size, which a cache of the process keeps.
inline constexpr int64_t kObjectBlockBytes = 64 << 10;

// `first_block` may be given if it is at hand.
SharedBytes ObjectSource(SharedStore store, std::string key, ObjectInfo info,
                         const Blob* first_block = nullptr);

}  // namespace tenfold
