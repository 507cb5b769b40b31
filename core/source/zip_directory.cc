// The records and their offsets are those of PKWARE's APPNOTE.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/io/tensor_file.h"
#include "tenfold/core/source/zip.h"

namespace tenfold::source {
namespace {

constexpr int64_t kMaxZipDirectoryBytes = 8 << 20;
constexpr int64_t kZip64Marker = 0xffffffff;

absl::Status DamagedZip(std::string_view part) {
  return absl::DataLossError("the zip archive is truncated or damaged in " + std::string(part));
}

// Bytes past the record's end count as zeros. What is too large for a file is cut to 2^60.
int64_t ZipField(std::string_view record, size_t offset, size_t width) {
  const uint64_t value = LittleEndian(record.substr(std::min(offset, record.size()), width));
  return static_cast<int64_t>(std::min(value, uint64_t{1} << 60));
}

absl::StatusOr<std::string> ReadCentralDirectory(const ByteSource& archive) {
  constexpr int64_t kEndBytes = 22;
  constexpr int64_t kWideEndBytes = 56;
  constexpr size_t kLocatorBytes = 20;
  constexpr int64_t kTailBytes = kLocatorBytes + kEndBytes + 0xffff;
  TENFOLD_ASSIGN_OR_RETURN(
      const std::string tail,
      ReadText(archive, std::max<int64_t>(archive.size() - kTailBytes, 0), kTailBytes));
  const size_t end = tail.rfind("PK\5\6", tail.size() - kEndBytes);
  if (end == std::string::npos || std::ssize(tail) < kEndBytes) return DamagedZip("its end");
  int64_t size = ZipField(tail, end + 12, 4);
  int64_t offset = ZipField(tail, end + 16, 4);
  if (end >= kLocatorBytes && tail.compare(end - kLocatorBytes, 4, "PK\6\7") == 0) {
    const int64_t said = ZipField(tail, end - kLocatorBytes + 8, 8);
    // DCP writes PyTorch's archives end to end, and the last one's offsets count from its own
    // start.
    const int64_t locator =
        archive.size() - std::ssize(tail) + static_cast<int64_t>(end - kLocatorBytes);
    if (const int64_t shift = locator - kWideEndBytes - said; shift > 0) {
      TENFOLD_ASSIGN_OR_RETURN(const std::string magic, ReadText(archive, shift, 4));
      if (magic == "PK\3\4") return DistributedCheckpoint();
    }
    TENFOLD_ASSIGN_OR_RETURN(const std::string wide, ReadText(archive, said, kWideEndBytes));
    if (!wide.starts_with("PK\6\6")) return DamagedZip("its end");
    size = ZipField(wide, 40, 8);
    offset = ZipField(wide, 48, 8);
  }
  if (offset + size > archive.size()) return DamagedZip("its directory");
  if (size > kMaxZipDirectoryBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the zip archive's directory has %d bytes; the limit is %d", size, kMaxZipDirectoryBytes));
  }
  return ReadText(archive, offset, size);
}

void TakeZip64Fields(std::string_view extra, ZipEntry& entry) {
  while (extra.size() >= 4 && ZipField(extra, 0, 2) != 1) {
    extra.remove_prefix(std::min<size_t>(4 + ZipField(extra, 2, 2), extra.size()));
  }
  size_t at = 4;
  for (int64_t* field : {&entry.size, &entry.packed_size, &entry.header_offset}) {
    if (*field != kZip64Marker || at + 8 > extra.size()) continue;
    *field = ZipField(extra, at, 8);
    at += 8;
  }
}

std::string FromCodePage437(std::string_view text) {
  constexpr std::u16string_view kUpperHalf =
      u"ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐"
      u"└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00a0";
  static_assert(kUpperHalf.size() == 128);
  std::string utf8;
  for (const unsigned char byte : text) {
    const int letter = byte < 0x80 ? byte : kUpperHalf[byte - 0x80];
    if (letter >= 0x800) {
      utf8 += static_cast<char>(0xe0 | letter >> 12);
      utf8 += static_cast<char>(0x80 | (letter >> 6 & 0x3f));
    } else if (letter >= 0x80) {
      utf8 += static_cast<char>(0xc0 | letter >> 6);
    }
    utf8 += static_cast<char>(letter < 0x80 ? letter : 0x80 | (letter & 0x3f));
  }
  return utf8;
}

// A name is in code page 437 unless a flag says UTF-8, but many writers of UTF-8 set no flag.
// Some on Windows, such as PowerShell 5, put backslashes between folders.
std::string MemberName(std::string_view stored, bool is_from_windows) {
  const bool is_ascii = std::ranges::all_of(stored, [](char c) { return (c & 0x80) == 0; });
  std::string name = is_ascii || format::ValidUtf8(stored) == stored ? std::string(stored)
                                                                     : FromCodePage437(stored);
  if (is_from_windows) std::ranges::replace(name, '\\', '/');
  return name;
}

}  // namespace

absl::StatusOr<ZipDirectory> ReadZipDirectory(const ByteSource& archive) {
  constexpr size_t kFixedBytes = 46;
  TENFOLD_ASSIGN_OR_RETURN(const std::string records, ReadCentralDirectory(archive));
  ZipDirectory directory;
  for (std::string_view rest = records; !rest.empty();) {
    const size_t name_bytes = ZipField(rest, 28, 2);
    const size_t extra_bytes = ZipField(rest, 30, 2);
    const size_t length = kFixedBytes + name_bytes + extra_bytes + ZipField(rest, 32, 2);
    if (!rest.starts_with("PK\1\2") || length > rest.size()) return DamagedZip("its directory");
    ZipEntry entry{.flags = static_cast<uint16_t>(ZipField(rest, 8, 2)),
                   .method = static_cast<uint16_t>(ZipField(rest, 10, 2)),
                   .crc = static_cast<uint32_t>(ZipField(rest, 16, 4)),
                   .packed_size = ZipField(rest, 20, 4),
                   .size = ZipField(rest, 24, 4),
                   .header_offset = ZipField(rest, 42, 4)};
    TakeZip64Fields(rest.substr(kFixedBytes + name_bytes, extra_bytes), entry);
    const bool is_from_windows = ZipField(rest, 5, 1) == 0;
    // As in Python, the last member of a name counts.
    directory.insert_or_assign(MemberName(rest.substr(kFixedBytes, name_bytes), is_from_windows),
                               std::move(entry));
    rest.remove_prefix(length);
  }
  return directory;
}

absl::StatusOr<int64_t> ZipDataOffset(const ByteSource& archive, const ZipEntry& entry,
                                      std::string_view header) {
  constexpr int64_t kFixedBytes = 30;
  constexpr int64_t kMostDeflateGains = 1032;
  if (const int64_t known = entry.findings->data_offset; known > 0) return known;
  if ((entry.flags & 1) != 0) return absl::UnimplementedError("the zip member is encrypted");
  if (!entry.is_stored() && entry.method != 8) {
    const std::map<int, const char*> names = {{12, " (bzip2)"}, {14, " (LZMA)"}, {93, " (zstd)"}};
    return absl::UnimplementedError(
        absl::StrFormat("zip compression method %d%s is not supported; stored and deflate are",
                        entry.method, names.contains(entry.method) ? names.at(entry.method) : ""));
  }
  std::string read;
  if (header.empty()) {
    TENFOLD_ASSIGN_OR_RETURN(read, ReadText(archive, entry.header_offset, kFixedBytes));
    header = read;
  }
  const int64_t offset =
      entry.header_offset + kFixedBytes + ZipField(header, 26, 2) + ZipField(header, 28, 2);
  const bool sizes_agree = entry.is_stored() ? entry.size == entry.packed_size
                                             : entry.size / kMostDeflateGains <= entry.packed_size;
  if (!header.starts_with("PK\3\4") || offset + entry.packed_size > archive.size() ||
      !sizes_agree) {
    return DamagedZip("a member's header");
  }
  return entry.findings->data_offset = offset;
}

}  // namespace tenfold::source
