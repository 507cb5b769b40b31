#include "tenfold/core/io/tensor_file.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/io/npy.h"
#include "tenfold/core/io/safetensors.h"

namespace tenfold {
namespace {

// A .safetensors file has no magic number: its JSON starts after 8 bytes of length.
constexpr size_t kJsonStart = 8;
constexpr int64_t kSniffedBytes = 4096;
constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";

// Files that people take for arrays, by how they start.
constexpr const char* kWebPage =
    "it is a web page, as a download that failed leaves; download it again";
constexpr auto kMistakenFiles = std::to_array<std::pair<const char*, const char*>>({
    {"version https://git-lfs", "it is a Git LFS pointer, and not the data; run git lfs pull"},
    {"<!doctype html", kWebPage},
    {"<html", kWebPage},
    {"\x1f\x8b\x08", "it is compressed with gzip as a whole; decompress it first"},
    {"GRIB", "it is GRIB, which is not read; convert it to NetCDF or Zarr"},
    {"\x0e\x03\x13\x01", "it is HDF4, which is not read; convert it with h4toh5 or h4tonccf"},
    {"ICE\xf0\x9f\xa7\x8a"
     "CHUNK",
     "it is part of an Icechunk repository, which is not read; write a snapshot as plain Zarr"},
    {"PAR1", "it is a table in Parquet, which is not read; pass its columns from Python"},
    {"ARROW1",
     "it is a table in Arrow or Feather, which is not read; pass its columns from Python"},
    {"SQLite format 3", "it is SQLite, whose tables are not read; pass their columns from Python"},
});

// The number with which PyTorch's first format starts, as its pickle has it.
constexpr std::string_view kOldTorchMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

// Whether its first two lines are text with the same number of commas, semicolons or tabs.
bool IsTextTable(std::string_view start) {
  const auto is_binary = [](unsigned char c) { return c < ' ' && !absl::ascii_isspace(c); };
  const size_t end = start.find('\n');
  if (end == std::string_view::npos || start.find_first_of("{[<") == 0 ||
      std::ranges::any_of(start, is_binary)) {
    return false;
  }
  const std::string_view second = start.substr(0, start.find('\n', end + 1)).substr(end + 1);
  return std::ranges::any_of(std::string_view(",;\t"), [&](char separator) {
    const auto count = std::ranges::count(start.substr(0, end), separator);
    return count > 0 && count == std::ranges::count(second, separator);
  });
}

// Takes white space and then one of `letters`.
bool TakeJson(std::string_view& text, std::string_view letters) {
  const size_t at = text.find_first_not_of(" \t\r\n");
  if (at == std::string_view::npos || letters.find(text[at]) == std::string_view::npos)
    return false;
  text.remove_prefix(at + 1);
  return true;
}

FileFormat FormatOfStart(std::string_view start) {
  if (start.empty()) return FileFormat::kEmpty;
  if (kNpyMagic.starts_with(start.substr(0, kNpyMagic.size()))) return FileFormat::kNpy;
  // The length comes first, and may look like any short magic number. Its high bytes are zero.
  if (start.size() > kJsonStart && LittleEndian(start.substr(0, kJsonStart)) >> 32 == 0) {
    std::string_view json = start.substr(kJsonStart);
    if (TakeJson(json, "{") && (json.empty() || TakeJson(json, "\"}"))) {
      return FileFormat::kSafetensors;
    }
  }
  for (const char* magic : {"II*\0", "MM\0*", "II+\0", "MM\0+"}) {
    if (start.starts_with(std::string_view(magic, 4))) return FileFormat::kTiff;
  }
  if (start.starts_with("SIMPLE  =")) return FileFormat::kFits;
  if (start.starts_with("\x1f\x8b\x08")) return FileFormat::kGzip;
  if (start.starts_with(kHdf5Magic)) return FileFormat::kHdf5;
  if (start.starts_with("CDF\1") || start.starts_with("CDF\2") || start.starts_with("CDF\5")) {
    return FileFormat::kNetcdf3;
  }
  if (start.starts_with("GGUF")) return FileFormat::kGguf;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return FileFormat::kZip;
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return FileFormat::kPickle;
  }
  return FileFormat::kUnknown;
}

}  // namespace

absl::StatusOr<FileFormat> DetectFormat(const ByteSource& file) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(file, 0, kSniffedBytes));
  const FileFormat format = FormatOfStart(start);
  if (format != FileFormat::kUnknown) return format;
  // HDF5 may follow a block of the user's, whose size is a power of two.
  for (int64_t at = 512; at < file.size() && at <= 1 << 24; at *= 2) {
    TENFOLD_ASSIGN_OR_RETURN(const std::string magic, ReadText(file, at, kHdf5Magic.size()));
    if (magic == kHdf5Magic) return FileFormat::kHdf5;
  }
  return format;
}

absl::Status UnreadFormat(FileFormat format, const ByteSource& file) {
  if (format == FileFormat::kEmpty) return absl::InvalidArgumentError("the file is empty");
  TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(file, 0, kSniffedBytes));
  if (format == FileFormat::kPickle) {
    return absl::InvalidArgumentError(
        start.find(kOldTorchMagic) < 16
            ? "it is in PyTorch's old form, a bare pickle from before version 1.6, which is not "
              "read; load it with torch.load, and save it again"
            : "it is a Python pickle, which is never loaded; save the tensor as .npy or "
              ".safetensors");
  }
  for (const auto& [magic, cause] : kMistakenFiles) {
    if (absl::StartsWithIgnoreCase(absl::StripLeadingAsciiWhitespace(start), magic)) {
      return absl::InvalidArgumentError(cause);
    }
  }
  if (IsTextTable(start)) {
    return absl::InvalidArgumentError(
        "it is a table of text, such as CSV, which is not read; pass its columns from Python");
  }
  return absl::InvalidArgumentError(
      format == FileFormat::kUnknown
          ? "it is neither .npy, .npz, .safetensors, PyTorch, GGUF, TIFF, FITS, NetCDF nor HDF5; "
            "raw bytes need a dtype and a shape"
          : "it holds named arrays, such as .npz, NetCDF and HDF5 do; open it through "
            "tenfold::Sources or a server");
}

absl::Status UnusedName(std::string_view name) {
  return InvalidField("name", Quoted(name) +
                                  " would be unused; only a .safetensors file, an "
                                  "archive or a dataset has names");
}

absl::Status DistributedCheckpoint() {
  return absl::InvalidArgumentError(
      "it belongs to a PyTorch distributed checkpoint (DCP), which is not read; convert the folder "
      "with python -m torch.distributed.checkpoint.format_utils dcp_to_torch");
}

absl::Status CheckRawStart(const ByteSource& file, const RawFormat& format) {
  if (format.byte_offset != 0) return absl::OkStatus();
  TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(file, 0, kSniffedBytes));
  const FileFormat found = FormatOfStart(start);
  const char* name = nullptr;
  if (start.starts_with(kNpyMagic)) name = ".npy";
  if (found == FileFormat::kTiff) name = "TIFF";
  if (found == FileFormat::kFits) name = "FITS";
  if (found == FileFormat::kHdf5) name = "NetCDF-4 or HDF5";
  if (found == FileFormat::kNetcdf3) name = "NetCDF";
  if (found == FileFormat::kZip) name = ".npz or zip";
  if (found == FileFormat::kGguf) name = "GGUF";
  if (found == FileFormat::kSafetensors) {
    const auto length = static_cast<int64_t>(LittleEndian(start.substr(0, kJsonStart)));
    if (length >= 2 && length <= file.size() - int64_t{kJsonStart}) name = ".safetensors";
  }
  if (name == nullptr) return absl::OkStatus();
  return InvalidField(
      "raw.byte_offset",
      absl::StrFormat("it is 0 in a %s file, whose header would be read as elements; "
                      "read the file as %s, or give an offset past the header",
                      name, name));
}

absl::StatusOr<TensorView> ParseTensorFile(const SharedBytes& file,
                                           const FileSelection& selection) {
  if (selection.raw) {
    if (!selection.name.empty()) return UnusedName(selection.name);
    TENFOLD_RETURN_IF_ERROR(CheckRawStart(*file, *selection.raw));
    return ParseRaw(file, *selection.raw);
  }
  TENFOLD_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(*file));
  if (format == FileFormat::kSafetensors) return ParseSafetensors(file, selection.name);
  if (format != FileFormat::kNpy) return UnreadFormat(format, *file);
  if (!selection.name.empty()) return UnusedName(selection.name);
  return ParseNpy(file);
}

absl::StatusOr<TensorView> OpenTensorFile(const std::string& path, const FileSelection& selection) {
  const absl::StatusOr<SharedBytes> file = OpenFile(path);
  absl::StatusOr<TensorView> tensor = file.ok() ? ParseTensorFile(*file, selection) : file.status();
  if (tensor.ok()) return tensor;
  return absl::Status(tensor.status().code(),
                      Quoted(path) + ": " + std::string(tensor.status().message()));
}

}  // namespace tenfold
