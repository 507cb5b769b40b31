#include "tenfold/core/io/npy.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <vector>

#include "absl/strings/str_format.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/io/npy_header.h"

namespace tenfold {
namespace {

constexpr size_t kVersionEnd = kNpyMagic.size() + 2;
constexpr char kWriteAction[] = "cannot write the file";

absl::Status TruncatedHeader(const ByteSource& file) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "the file is truncated: it ends inside the .npy header, after %d bytes", file.size()));
}

absl::Status WriteAll(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return FileError(errno, kWriteAction);
    bytes = bytes.subspan(written);
  }
  return absl::OkStatus();
}

std::vector<std::byte> Bfloat16ToFloat32(std::span<const std::byte> halves) {
  std::vector<std::byte> floats(2 * halves.size());
  for (size_t at = 0; at < halves.size(); at += 2) std::copy_n(&halves[at], 2, &floats[2 * at + 2]);
  return floats;
}

absl::Status WriteContents(const Descriptor& file, const TensorView& tensor,
                           const LogicalType& type) {
  constexpr int64_t kChunkElements = int64_t{1} << 17;
  const DType dtype = tensor.layout.dtype;
  const bool widen = dtype == DType::kBfloat16;
  const std::string preamble =
      NpyPreamble(widen ? DType::kFloat32 : dtype, tensor.layout.shape, type);
  TENFOLD_RETURN_IF_ERROR(WriteAll(file, std::as_bytes(std::span(preamble))));
  const int64_t count = ElementCount(tensor.layout.shape);
  std::vector<std::byte> chunk;
  for (int64_t first = 0; first < count; first += kChunkElements) {
    chunk.resize(std::min(kChunkElements, count - first) * SizeOf(dtype));
    TENFOLD_RETURN_IF_ERROR(CopyElements(tensor, first, chunk));
    if (widen) chunk = Bfloat16ToFloat32(chunk);
    TENFOLD_RETURN_IF_ERROR(WriteAll(file, chunk));
  }
  return tensor.bytes->CheckUnchanged();
}

absl::Status Replace(const std::string& path, const TensorView& tensor, const LogicalType& type) {
  const std::string draft = std::filesystem::path(path).replace_filename(
      absl::StrFormat(".tenfold-%08x.tmp", std::random_device()()));
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) return FileError(errno, kWriteAction);
  std::error_code absent;
  const auto old = std::filesystem::status(path, absent);
  if (!absent) std::filesystem::permissions(draft, old.permissions(), absent);
  absl::Status status = WriteContents(file, tensor, type);
  if (status.ok() && (fsync(file.get()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0)) {
    status = FileError(errno, kWriteAction);
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status Write(const std::string& path, const TensorView& tensor, const LogicalType& type) {
  std::error_code absent;
  const auto existing = std::filesystem::status(path, absent);
  if (absent) return Replace(path, tensor, type);
  if (std::filesystem::is_regular_file(existing)) {
    // A symbolic link stays, and what it points to is replaced.
    const std::string target = std::filesystem::canonical(path, absent);
    return absent ? FileError(absent.value(), kWriteAction) : Replace(target, tensor, type);
  }
  // A pipe or a device is written to, never replaced.
  const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  return stream.get() < 0 ? FileError(errno, kWriteAction) : WriteContents(stream, tensor, type);
}

}  // namespace

// Version 1, whose 16-bit length is enough for any rank. The data starts on a multiple of 64.
std::string NpyPreamble(DType dtype, const Dims& shape, const LogicalType& type) {
  std::string header = FormatNpyHeader(dtype, shape, type);
  header.append(63 - (kVersionEnd + 2 + header.size()) % 64, ' ').push_back('\n');
  std::string preamble(kNpyMagic);
  preamble +=
      {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return preamble + header;
}

absl::StatusOr<StoredTensor> DescribeNpy(const ByteSource& file) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(file, 0, kVersionEnd + 4));
  if (!kNpyMagic.starts_with(start.substr(0, kNpyMagic.size()))) {
    return absl::InvalidArgumentError("it is not a .npy file, which starts with \\x93NUMPY");
  }
  if (start.size() < kVersionEnd + 4) return TruncatedHeader(file);
  const int major = static_cast<uint8_t>(start[kVersionEnd - 2]);
  const int minor = static_cast<uint8_t>(start[kVersionEnd - 1]);
  if (major < 1 || major > 3 || minor != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        ".npy version %d.%d is not supported; versions 1.0, 2.0 and 3.0 are", major, minor));
  }
  const size_t width = major == 1 ? 2 : 4;
  const auto header_start = static_cast<int64_t>(kVersionEnd + width);
  const auto length = static_cast<int64_t>(LittleEndian(start.substr(kVersionEnd, width)));
  if (length > kMaxNpyHeaderBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the .npy header has %d bytes, as only a structured array's would; the "
                        "limit is %d",
                        length, kMaxNpyHeaderBytes));
  }
  TENFOLD_ASSIGN_OR_RETURN(const std::string text, ReadText(file, header_start, length));
  if (std::ssize(text) < length) return TruncatedHeader(file);
  TENFOLD_ASSIGN_OR_RETURN(NpyHeader header, ParseNpyHeader(text));

  return StoredTensor{{header.dtype, header.shape, header_start + length, header.big_endian},
                      header.fortran_order,
                      std::nullopt,
                      header.logical_type,
                      header.text};
}

absl::StatusOr<TensorView> ParseNpy(const SharedBytes& file) {
  TENFOLD_ASSIGN_OR_RETURN(const StoredTensor stored, DescribeNpy(*file));
  if (!stored.logical_type.is_number()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it holds %s (%s); open it through tenfold::Sources or a server",
                        stored.text ? "text" : "times", stored.logical_type.name()));
  }
  return ViewOf(file, stored);
}

absl::Status WriteNpy(const Descriptor& file, const TensorView& tensor, const LogicalType& type) {
  return WriteContents(file, tensor, type);
}

absl::Status WriteNpy(const std::string& path, const TensorView& tensor, const LogicalType& type) {
  const absl::Status status = Write(path, tensor, type);
  return {status.code(), Quoted(path) + ": " + CauseOf(status)};
}

}  // namespace tenfold
