// A directory whose files untrusted callers may read. No path or symbolic link leads out of it,
// even while the tree is being changed, or to a hidden file. No error tells a caller where it is.
// Thread-safe.
#pragma once

#include <string>
#include <string_view>

#include "tenfold/core/io/file.h"
#include "tenfold/core/io/tensor_file.h"

namespace tenfold {

class DataRoot {
 public:
  static absl::StatusOr<DataRoot> Open(const std::string& directory);

  // A name in an open directory. It was no symbolic link, and must not be followed if it is now.
  struct Entry {
    int directory;
    std::string name;
    Descriptor owned;  // `directory`, unless that is the root.
  };

  // `path` is relative to the root. One that would leave it is PERMISSION_DENIED, and so is one
  // with a name that starts with '.', except for a last name that is among `allowed`.
  [[nodiscard]] absl::StatusOr<Entry> Find(std::string_view path,
                                           std::span<const std::string_view> allowed = {}) const;

  [[nodiscard]] absl::StatusOr<SharedBytes> OpenFile(std::string_view path) const;

  // Every error names a member of `field`: ".path", ".name", ".raw.shape" and so on.
  [[nodiscard]] absl::StatusOr<TensorView> OpenTensor(std::string_view path,
                                                      const FileSelection& selection,
                                                      std::string_view field) const;

 private:
  DataRoot(Descriptor directory, std::string location)
      : directory_(std::move(directory)), location_(std::move(location)) {}

  Descriptor directory_;
  std::string location_;  // Canonical, and ending in '/'.
};

}  // namespace tenfold
