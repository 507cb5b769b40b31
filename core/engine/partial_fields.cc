#include "tenfold/core/engine/partial_fields.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace tenfold::engine {
namespace {

constexpr size_t kLongestVarint = 10;

}  // namespace

absl::Status MalformedState(std::string_view cause) {
  return InvalidField("state", "it is malformed: " + std::string(cause));
}

void AppendVarint(uint64_t value, std::string& out) {
  std::array<uint8_t, kLongestVarint> bytes;
  out.append(bytes.data(),
             google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data()));
}

void AppendSigned(int64_t value, std::string& out) {
  AppendVarint(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63), out);
}

std::string_view ByteReader::Bytes(uint64_t length) {
  if (length > rest().size()) Fail("it ends in the middle of a field");
  const std::string_view bytes = rest().substr(0, length);
  rest_.remove_prefix(bytes.size());
  return bytes;
}

// A stream for each number, since one cannot span more than 2 GiB.
uint64_t ByteReader::Varint() {
  const std::string_view start = rest().substr(0, kLongestVarint);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(start.data()),
                                                static_cast<int>(start.size()));
  uint64_t value = 0;
  if (!stream.ReadVarint64(&value)) {
    Fail("an integer is cut short, or has more than 64 bits");
    return 0;
  }
  rest_.remove_prefix(stream.CurrentPosition());
  return value;
}

int64_t ByteReader::Signed() {
  const uint64_t zigzag = Varint();
  return static_cast<int64_t>(zigzag >> 1 ^ (0 - (zigzag & 1)));
}

FieldReader::FieldReader(std::string_view bytes, absl::Status& status) : status_(status) {
  ByteReader in(bytes, status);
  while (!in.rest().empty()) {
    Field& field = fields_.emplace_back(Field{in.Varint(), in.rest()});
    const auto type = static_cast<WireType>(field.tag & 7);
    if (type == WireType::kVarint) {
      in.Varint();
      field.bytes.remove_suffix(in.rest().size());
    } else if (type == WireType::kFixed64 || type == WireType::kDelimited) {
      field.bytes = in.Bytes(type == WireType::kFixed64 ? sizeof(double) : in.Varint());
    } else {
      in.Fail("a field has an unknown wire type");
    }
    if (fields_.size() > kMostEntries) in.Fail("it has too many fields");
  }
}

std::optional<ByteReader> FieldReader::Take(int number, WireType type) {
  const uint64_t tag = number << 3 | static_cast<int>(type);
  const auto field = std::ranges::find(fields_, tag, &Field::tag);
  if (field == fields_.end()) return std::nullopt;
  const ByteReader in(field->bytes, status_);
  fields_.erase(field);
  return in;
}

void FieldReader::RefuseTheRest() {
  if (fields_.empty()) return;
  status_.Update(InvalidField(
      "state", absl::StrCat("its field ", fields_[0].tag >> 3,
                            " is repeated or unknown; a newer release may have written it")));
}

}  // namespace tenfold::engine
