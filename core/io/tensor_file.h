// A tensor in a file of any supported format. Link tenfold::io. Thread-safe.
#pragma once

#include <optional>
#include <string>

#include "tenfold/core/io/raw.h"

namespace tenfold {

// Which tensor of a file is meant.
struct FileSelection {
  std::string name;              // For a .safetensors file that holds several.
  std::optional<RawFormat> raw;  // For a file that has no header.
};

// Tells .npy from .safetensors by the first bytes. An error that the selection caused has a field
// ("name", "raw.shape"); one that the file caused has none.
absl::StatusOr<TensorView> ParseTensorFile(const SharedBytes& file, const FileSelection& selection);

// Opens and parses any path; errors begin with it. Paths from untrusted callers go to a DataRoot.
absl::StatusOr<TensorView> OpenTensorFile(const std::string& path,
                                          const FileSelection& selection = {});

}  // namespace tenfold
