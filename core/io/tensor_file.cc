#include "tenfold/core/io/tensor_file.h"

#include "tenfold/core/io/file.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/io/safetensors.h"

namespace tenfold {
namespace {

// A .safetensors file has no magic number: its JSON starts after 8 bytes of length.
constexpr size_t kJsonStart = 8;

const char* DescribeOtherFormat(std::string_view start) {
  if (start.empty()) return "the file is empty";
  if (start.starts_with("PK")) {
    return "it is a zip archive, such as .npz or a PyTorch checkpoint; extract the .npy file, or "
           "save the tensor as .npy or .safetensors";
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return "it is a Python pickle, which is never loaded; save the tensor as .npy or .safetensors";
  }
  return "it is neither a .npy nor a .safetensors file; raw bytes need a dtype and a shape";
}

absl::Status UnusedName(const std::string& name) {
  return InvalidField("name",
                      Quoted(name) + " would be unused; only a .safetensors file has names");
}

}  // namespace

absl::StatusOr<TensorView> ParseTensorFile(const SharedBytes& file,
                                           const FileSelection& selection) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(*file, 0, kJsonStart + 1));
  if (selection.raw) {
    if (!selection.name.empty()) return UnusedName(selection.name);
    if (selection.raw->byte_offset == 0 && start.starts_with(kNpyMagic)) {
      return InvalidField("raw.byte_offset",
                          "it is 0 in a .npy file, whose header would be read as elements; "
                          "read the file as .npy, or give an offset past the header");
    }
    return ParseRaw(file, *selection.raw);
  }
  if (!start.empty() && kNpyMagic.starts_with(start.substr(0, kNpyMagic.size()))) {
    if (!selection.name.empty()) return UnusedName(selection.name);
    return ParseNpy(file);
  }
  if (start.size() > kJsonStart && start.back() == '{')
    return ParseSafetensors(file, selection.name);
  return absl::InvalidArgumentError(DescribeOtherFormat(start));
}

absl::StatusOr<TensorView> OpenTensorFile(const std::string& path, const FileSelection& selection) {
  const absl::StatusOr<SharedBytes> file = OpenFile(path);
  absl::StatusOr<TensorView> tensor = file.ok() ? ParseTensorFile(*file, selection) : file.status();
  if (tensor.ok()) return tensor;
  return absl::Status(tensor.status().code(),
                      Quoted(path) + ": " + std::string(tensor.status().message()));
}

}  // namespace tenfold
