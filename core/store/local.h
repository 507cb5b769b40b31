// Stores of files. Thread-safe.
#pragma once

#include <memory>
#include <string>

#include "tenfold/core/store/store.h"
#include "tenfold/core/store/tally.h"

namespace tenfold {

// Every file that the process may read: a key is any path. For callers who are trusted.
SharedStore FileSystemStore();

// The files under a directory, as DataRoot confines them. Of hidden files, only Zarr's metadata can
// be read.
absl::StatusOr<SharedStore> DirectoryStore(const std::string& directory,
                                           std::shared_ptr<StoreTally> tally = nullptr);

}  // namespace tenfold
