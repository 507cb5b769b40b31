#include "tenfold/core/image/tiff_directory.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/names.h"

namespace tenfold::image {
namespace {

// By a field's type. 0 for one that is not defined, whose fields readers must skip.
constexpr auto kItemBytes =
    std::to_array<uint8_t>({0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8});
constexpr auto kIntegerTypes = std::to_array<uint16_t>({1, 3, 4, 6, 8, 9, 13, 16, 17, 18});
constexpr uint16_t kDoubleType = 12;

constexpr uint64_t kMaxFields = 4096;
constexpr uint64_t kMaxItems = 1 << 16;
constexpr uint64_t kMaxTiffTextBytes = 16 << 20;

absl::Status BadField(Tag tag, const char* cause) {
  return BadTiff(absl::StrCat("tag ", static_cast<int>(tag), " ", cause));
}

}  // namespace

absl::Status BadTiff(const std::string& cause) {
  return absl::DataLossError("its TIFF header is damaged: " + cause);
}

bool TiffField::is_integer() const { return std::ranges::count(kIntegerTypes, type) != 0; }

absl::StatusOr<std::vector<uint64_t>> TiffField::Integers(const ByteSource& file, uint64_t first,
                                                          uint64_t count) const {
  TENFOLD_ASSIGN_OR_RETURN(const std::string items,
                           bytes.Read(file, first * item_bytes, count * item_bytes));
  std::vector<uint64_t> values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] = UnsignedOf(std::string_view(items).substr(i * item_bytes, item_bytes), big_endian);
  }
  return values;
}

absl::StatusOr<TiffDirectory::Link> TiffDirectory::FirstLink(HeaderReader& reader) {
  TENFOLD_ASSIGN_OR_RETURN(std::string_view start, reader.Read(0, 8));
  Link link{.big_endian = start[0] == 'M'};
  link.is_bigtiff = UnsignedOf(start.substr(2, 2), link.big_endian) == 43;
  if (link.is_bigtiff) {
    TENFOLD_ASSIGN_OR_RETURN(start, reader.Read(8, 8));
  }
  link.offset = UnsignedOf(start.substr(link.is_bigtiff ? 0 : 4), link.big_endian);
  if (link.offset == 0) return BadTiff("it has no pages");
  return link;
}

absl::StatusOr<TiffDirectory> TiffDirectory::Read(HeaderReader& reader, const Link& link) {
  const size_t count_bytes = link.is_bigtiff ? 8 : 2;
  const size_t word = link.is_bigtiff ? 8 : 4;
  const size_t entry_bytes = 4 + 2 * word;
  const auto number = [&](std::string_view bytes) { return UnsignedOf(bytes, link.big_endian); };
  TENFOLD_ASSIGN_OR_RETURN(const std::string_view head, reader.Read(link.offset, count_bytes));
  const uint64_t count = number(head);
  if (count > kMaxFields) return BadTiff(absl::StrCat("a page has ", count, " tags"));
  TENFOLD_ASSIGN_OR_RETURN(const std::string_view entries,
                           reader.Read(link.offset + count_bytes, count * entry_bytes + word));

  TiffDirectory directory(reader);
  directory.fields_.reserve(count);
  for (size_t at = 0; at < count; ++at) {
    const std::string_view entry = entries.substr(at * entry_bytes, entry_bytes);
    const auto type = static_cast<uint16_t>(number(entry.substr(2, 2)));
    const uint64_t items = number(entry.substr(4, word));
    if (type >= kItemBytes.size() || kItemBytes[type] == 0 || items == 0) continue;
    TiffField field{static_cast<Tag>(number(entry.substr(0, 2))), type, kItemBytes[type],
                    link.big_endian};
    field.bytes.size = std::min(items, UINT64_MAX / 8) * field.item_bytes;
    // The entry holds the items if they fit, and else their offset.
    const std::string_view value = entry.substr(4 + word);
    if (field.bytes.size <= word) {
      field.bytes.held = value.substr(0, field.bytes.size);
    } else {
      field.bytes.offset = number(value);
    }
    directory.fields_.push_back(std::move(field));
  }
  directory.next_ = {link.big_endian, link.is_bigtiff, number(entries.substr(count * entry_bytes))};
  return directory;
}

const TiffField* TiffDirectory::Find(Tag tag) const {
  const auto found = std::ranges::find(fields_, tag, &TiffField::tag);
  return found != fields_.end() ? &*found : nullptr;
}

absl::StatusOr<std::string_view> TiffDirectory::FirstItems(const TiffField& field) const {
  if (field.count() <= kMaxItems) return reader_->Read(field.bytes);
  return reader_->Read(field.bytes.offset, kMaxItems * field.item_bytes);
}

absl::StatusOr<std::vector<uint32_t>> TiffDirectory::Integers(Tag tag) const {
  std::vector<uint32_t> values;
  const TiffField* field = Find(tag);
  if (field == nullptr) return values;
  if (!field->is_integer()) return BadField(tag, "holds no integers");
  TENFOLD_ASSIGN_OR_RETURN(const std::string_view items, FirstItems(*field));
  for (size_t at = 0; at < items.size(); at += field->item_bytes) {
    const uint64_t value = UnsignedOf(items.substr(at, field->item_bytes), field->big_endian);
    if (value > UINT32_MAX) return BadField(tag, "is out of range");
    values.push_back(static_cast<uint32_t>(value));
  }
  return values;
}

absl::StatusOr<std::vector<double>> TiffDirectory::Doubles(Tag tag) const {
  std::vector<double> values;
  const TiffField* field = Find(tag);
  if (field == nullptr) return values;
  if (field->type != kDoubleType) return BadField(tag, "holds no doubles");
  TENFOLD_ASSIGN_OR_RETURN(const std::string_view items, FirstItems(*field));
  for (size_t at = 0; at < items.size(); at += sizeof(double)) {
    values.push_back(
        std::bit_cast<double>(UnsignedOf(items.substr(at, sizeof(double)), field->big_endian)));
  }
  return values;
}

absl::StatusOr<int64_t> TiffDirectory::Integer(Tag tag, std::optional<int64_t> fallback) const {
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<uint32_t> values, Integers(tag));
  if (!values.empty()) return values[0];
  if (fallback) return *fallback;
  return BadField(tag, "is absent");
}

absl::StatusOr<std::string> TiffDirectory::Text(Tag tag) const {
  const TiffField* field = Find(tag);
  return field != nullptr ? ReadTiffText(*reader_, field->bytes) : std::string();
}

absl::StatusOr<std::string> ReadTiffText(HeaderReader& reader, const FilePart& text) {
  if (text.size > kMaxTiffTextBytes) {
    TENFOLD_RETURN_IF_ERROR(CheckInFile(reader.file().size(), text.offset, text.size));
    return format::Unsupported("a TIFF tag of over 16 MiB");
  }
  TENFOLD_ASSIGN_OR_RETURN(const std::string_view bytes, reader.Read(text));
  const std::string_view whole = bytes.substr(0, bytes.find('\0'));
  // It is parsed as XML, JSON or lines, whose items each take far more than their text.
  int64_t taken = 3 * std::ssize(whole);
  for (const char one : whole) taken += one == '<' ? 128 : one == '=' || one == ',' ? 48 : 0;
  TENFOLD_RETURN_IF_ERROR(reader.Take(taken));
  return std::string(whole);
}

}  // namespace tenfold::image
