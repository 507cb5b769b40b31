// A tensor in a .npy, .safetensors or raw file. Link tenfold::io. Thread-safe.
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

enum class FileFormat : uint8_t {
  kUnknown,
  kEmpty,
  kPickle,
  kNpy,
  kSafetensors,
  kGguf,
  kZip,
  kNetcdf3,
  kHdf5,
  kTiff,
  kFits,
  kGzip,
};

// By the content, never the name.
absl::StatusOr<FileFormat> DetectFormat(const ByteSource& file);

// The refusals of a format, and of a name for a file that has none.
absl::Status UnreadFormat(FileFormat format, const ByteSource& file);
absl::Status UnusedName(std::string_view name);
// That of PyTorch's DCP, which shows in a file, in its name or in its folder.
absl::Status DistributedCheckpoint();

// Refuses a raw tensor that starts with the header of a known format.
absl::Status CheckRawStart(const ByteSource& file, const RawFormat& format);

// Tells .npy from .safetensors by the first bytes. An error that the selection caused has a field
// ("name", "raw.shape"); one that the file caused has none.
absl::StatusOr<TensorView> ParseTensorFile(const SharedBytes& file, const FileSelection& selection);

// Opens and parses any path; errors begin with it. Paths from untrusted callers go to a DataRoot.
absl::StatusOr<TensorView> OpenTensorFile(const std::string& path,
                                          const FileSelection& selection = {});

}  // namespace tenfold
