#include "tenfold/core/image/header_reader.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/io/header.h"

namespace tenfold::image {
namespace {

constexpr uint64_t kWindowBytes = 4 << 10;
constexpr uint64_t kMaxHeldTableBytes = 2 << 20;

}  // namespace

uint64_t UnsignedOf(std::string_view bytes, bool big_endian) {
  if (!big_endian) return LittleEndian(bytes);
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

absl::Status CheckInFile(int64_t file_bytes, uint64_t offset, uint64_t length) {
  const auto size = static_cast<uint64_t>(file_bytes);
  if (offset <= size && length <= size - offset) return absl::OkStatus();
  return absl::DataLossError(absl::StrFormat(
      "the file is truncated: it has %d bytes, and %d are needed at %d", size, length, offset));
}

absl::StatusOr<std::string> FilePart::Read(const ByteSource& file, uint64_t first,
                                           uint64_t length) const {
  if (is_held()) return held.substr(first, length);
  return ReadText(file, static_cast<int64_t>(offset + first), static_cast<int64_t>(length));
}

absl::StatusOr<std::string_view> HeaderReader::Read(uint64_t offset, uint64_t length) {
  TENFOLD_RETURN_IF_ERROR(CheckInFile(file_.size(), offset, length));
  read_bytes_ += length;
  if (read_bytes_ > most_bytes_) {
    return format::Unsupported(absl::StrFormat("a header of over %d MiB", most_bytes_ >> 20));
  }
  if (offset < window_start_ || offset + length > window_start_ + window_.size()) {
    // It ends where a page does, so that reading ahead never costs a remote store another block.
    const uint64_t end = (offset + length + kWindowBytes - 1) / kWindowBytes * kWindowBytes;
    TENFOLD_ASSIGN_OR_RETURN(
        window_, ReadText(file_, static_cast<int64_t>(offset), static_cast<int64_t>(end - offset)));
    window_start_ = offset;
  }
  return std::string_view(window_).substr(offset - window_start_, length);
}

absl::StatusOr<std::string_view> HeaderReader::Read(const FilePart& part) {
  if (part.is_held()) return std::string_view(part.held);
  return Read(part.offset, part.size);
}

absl::Status HeaderReader::Take(int64_t bytes) {
  constexpr int64_t kMostBytes = 512 << 20;
  constexpr int64_t kChargedAhead = 16 << 10;
  taken_bytes_ += bytes;
  if (taken_bytes_ > kMostBytes) return format::Unsupported("a header that takes over 512 MiB");
  if (!take_ || taken_bytes_ <= charged_bytes_) return absl::OkStatus();
  TENFOLD_RETURN_IF_ERROR(take_(taken_bytes_ + kChargedAhead - charged_bytes_));
  charged_bytes_ = taken_bytes_ + kChargedAhead;
  return absl::OkStatus();
}

absl::Status HeaderReader::HoldIfRoom(FilePart& table) {
  if (table.is_held()) return absl::OkStatus();
  TENFOLD_RETURN_IF_ERROR(CheckInFile(file_.size(), table.offset, table.size));
  if (table_bytes_ + table.size > kMaxHeldTableBytes) return absl::OkStatus();
  TENFOLD_RETURN_IF_ERROR(Take(static_cast<int64_t>(table.size)));
  TENFOLD_ASSIGN_OR_RETURN(table.held, Read(table));
  table_bytes_ += table.size;
  return absl::OkStatus();
}

}  // namespace tenfold::image
