// A directory whose files untrusted callers may read. No path or symbolic link leads out of it,
// even while the tree is being changed, and no error tells a caller where it is. Thread-safe.
#pragma once

#include <string>
#include <string_view>

#include "tenfold/core/io/file.h"
#include "tenfold/core/io/tensor_file.h"

namespace tenfold {

class DataRoot {
 public:
  static absl::StatusOr<DataRoot> Open(const std::string& directory);

  // `path` is relative to the root. One that would leave it is PERMISSION_DENIED.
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
