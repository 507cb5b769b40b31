// Stores of files. Thread-safe.
#pragma once

#include <memory>
#include <string>

#include "tenfold/core/io/data_root.h"
#include "tenfold/core/store/store.h"
#include "tenfold/core/store/tally.h"

namespace tenfold {

// Every file that the process may read: a key is any path. For callers who are trusted.
SharedStore FileSystemStore();

// The files under a directory, as DataRoot confines them. Of hidden files, only Zarr's metadata can
// be read.
absl::StatusOr<SharedStore> DirectoryStore(const std::string& directory,
                                           std::shared_ptr<StoreTally> tally = nullptr);

// The path of a key, for comparing files. Empty unless the store is one of these.
std::string LocalPath(const Store& store, const std::string& key);

// The directory that holds a key, open, and the key's name in it, after any symbolic links. The
// name need not exist. Precondition: the store is one of these.
absl::StatusOr<DataRoot::Entry> FindLocalEntry(const Store& store, const std::string& key);

}  // namespace tenfold
