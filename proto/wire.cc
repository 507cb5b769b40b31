#include "tenfold/proto/wire.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"

namespace tenfold::proto {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using Piece = std::span<const std::byte>;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// A payload this small costs less to copy than to give a piece of its own.
constexpr int64_t kCopiedPayloadBytes = 4096;

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// Reads through pieces as if they were one buffer.
class Cursor {
 public:
  explicit Cursor(const Piece* pieces) : next_(pieces) {}

  [[nodiscard]] int64_t position() const { return position_; }

  // Nothing if the varint is too long or runs past `end`.
  std::optional<uint64_t> Varint(int64_t end) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && position_ < end; shift += 7) {
      const auto byte = static_cast<uint64_t>(Next(1)[0]);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return std::nullopt;
  }

  // Gives the next `length` bytes to `take`, piece by piece. Precondition: they exist.
  template <typename Take>
  void Read(int64_t length, const Take& take) {
    for (const int64_t end = position_ + length; position_ < end;) take(Next(end - position_));
  }

  void AppendTo(int64_t length, std::string& out) {
    Read(length, [&](Piece p) { out.append(reinterpret_cast<const char*>(p.data()), p.size()); });
  }

 private:
  Piece Next(size_t most) {
    for (; rest_.empty(); ++next_) rest_ = *next_;
    const Piece piece = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(piece.size());
    position_ += std::ssize(piece);
    return piece;
  }

  const Piece* next_;
  Piece rest_;
  int64_t position_ = 0;
};

// The start of a field: all of it but the `length` bytes that follow.
struct FieldHead {
  uint64_t tag = 0;
  uint64_t varint = 0;  // The value, or the length of a delimited field.
  int64_t length = 0;

  [[nodiscard]] int number() const { return static_cast<int>(tag >> 3); }
  [[nodiscard]] WireType wire_type() const { return static_cast<WireType>(tag & 7); }

  void AppendTo(std::string& out) const {
    AppendVarint(tag, out);
    if (wire_type() == kVarint || wire_type() == kDelimited) AppendVarint(varint, out);
  }
};

std::optional<FieldHead> ReadFieldHead(Cursor& cursor, int64_t end) {
  const std::optional<uint64_t> tag = cursor.Varint(end);
  if (!tag || *tag < 8 || *tag > std::numeric_limits<uint32_t>::max()) return std::nullopt;
  FieldHead head{.tag = *tag};
  uint64_t length = 0;
  if (head.wire_type() == kFixed32 || head.wire_type() == kFixed64) {
    length = head.wire_type() == kFixed32 ? 4 : 8;
  } else {
    if (head.wire_type() != kVarint && head.wire_type() != kDelimited) return std::nullopt;
    const std::optional<uint64_t> varint = cursor.Varint(end);
    if (!varint) return std::nullopt;
    head.varint = *varint;
    if (head.wire_type() == kDelimited) length = *varint;
  }
  if (length > static_cast<uint64_t>(end - cursor.position())) return std::nullopt;
  head.length = static_cast<int64_t>(length);
  return head;
}

// Null for a field that protobuf would treat as unknown, as it does one of the wrong wire type.
const FieldDescriptor* KnownField(const Descriptor& type, const FieldHead& head) {
  const FieldDescriptor* field = type.FindFieldByNumber(head.number());
  if (field == nullptr) return nullptr;
  WireType expected = kVarint;  // Tenfold's messages have no other fixed-width type than double.
  if (field->type() == FieldDescriptor::TYPE_DOUBLE) expected = kFixed64;
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING || field->message_type() != nullptr) {
    expected = kDelimited;
  }
  const bool packed = field->is_packable() && head.wire_type() == kDelimited;
  return packed || head.wire_type() == expected ? field : nullptr;
}

// Copies a message's fields, with references in place of its payloads.
class Splitter {
 public:
  Splitter(const WireBytes& bytes, const SplitOptions& options)
      : owner_(bytes.owner), cursor_(bytes.pieces.data()), options_(options) {}

  absl::Status Split(const Descriptor& type, int64_t end, std::string& out) {
    absl::InlinedVector<int, 16> occurrences(type.field_count());
    while (cursor_.position() < end) {
      std::optional<FieldHead> head = ReadFieldHead(cursor_, end);
      if (!head) return Malformed(type);
      const FieldDescriptor* field = KnownField(type, *head);
      if (field == nullptr && options_.refuse_unknown_fields) return Unknown(type, *head);

      std::string content;
      if (field != nullptr && field->type() == FieldDescriptor::TYPE_BYTES) {
        content = TakePayload(head->length);
        TENFOLD_RETURN_IF_ERROR(CheckMetadataSize(0));
      } else if (field != nullptr && field->message_type() != nullptr) {
        TENFOLD_RETURN_IF_ERROR(CheckMetadataSize(0));
        if (std::ssize(path_) == kMaxMessageDepth) {
          return InvalidField("message", absl::StrCat("it nests more than the limit of ",
                                                      kMaxMessageDepth, " messages deep"));
        }
        path_.emplace_back(field, occurrences[field->index()]++);
        TENFOLD_RETURN_IF_ERROR(
            Split(*field->message_type(), cursor_.position() + head->length, content));
        path_.pop_back();
      } else {
        TENFOLD_RETURN_IF_ERROR(CheckMetadataSize(head->length));
        cursor_.AppendTo(head->length, content);
      }
      if (field == nullptr) continue;
      if (head->wire_type() == kDelimited) head->varint = content.size();
      head->AppendTo(out);
      out += content;
    }
    return absl::OkStatus();
  }

  Payloads TakePayloads() { return std::move(payloads_); }

 private:
  std::string TakePayload(int64_t length) {
    if (length == 0) return "";
    std::vector<Piece> pieces;
    cursor_.Read(length, [&](Piece piece) { pieces.push_back(piece); });
    payload_bytes_ += length;
    return payloads_.Add(pieces.size() == 1 ? MemorySource(pieces[0], owner_)
                                            : PiecewiseSource(std::move(pieces), owner_));
  }

  [[nodiscard]] absl::Status CheckMetadataSize(int64_t coming) const {
    if (cursor_.position() - payload_bytes_ + coming <= options_.max_metadata_bytes) {
      return absl::OkStatus();
    }
    return FieldError(absl::StatusCode::kResourceExhausted, "message",
                      absl::StrCat("the fields other than `data` hold more than the limit of ",
                                   options_.max_metadata_bytes,
                                   " bytes; send a large tensor as `data`, not as a typed list"));
  }

  [[nodiscard]] absl::Status Unknown(const Descriptor& type, const FieldHead& head) const {
    std::string path;
    for (const auto& [field, index] : path_) {
      absl::StrAppend(&path, path.empty() ? "" : ".", field->name());
      if (field->is_repeated()) absl::StrAppend(&path, "[", index, "]");
    }
    return InvalidField(
        path.empty() ? "message" : path,
        absl::StrCat("this server knows no field number ", head.number(), " of wire type ",
                     head.tag & 7, " in ", type.full_name(), ", and will not ignore it"));
  }

  std::shared_ptr<const void> owner_;
  Cursor cursor_;
  SplitOptions options_;
  Payloads payloads_;
  int64_t payload_bytes_ = 0;
  absl::InlinedVector<std::pair<const FieldDescriptor*, int>, 8> path_;
};

// Bytes to send: literal text, with payloads to go in at some of its offsets.
struct Outline {
  std::string text;
  std::vector<std::pair<size_t, SharedBytes>> payloads;
  int64_t payload_bytes = 0;

  [[nodiscard]] int64_t size() const { return std::ssize(text) + payload_bytes; }

  void Append(Outline other) {
    for (auto& [offset, bytes] : other.payloads) {
      payloads.emplace_back(text.size() + offset, std::move(bytes));
    }
    text += other.text;
    payload_bytes += other.payload_bytes;
  }
};

// The reverse of Splitter::Split, for bytes that protobuf itself wrote.
Outline Expand(const Descriptor& type, Cursor& cursor, int64_t end, const Payloads& payloads) {
  Outline out;
  while (cursor.position() < end) {
    FieldHead head = *ReadFieldHead(cursor, end);
    const FieldDescriptor* field = KnownField(type, head);
    Outline content;
    if (field != nullptr && field->message_type() != nullptr) {
      content = Expand(*field->message_type(), cursor, cursor.position() + head.length, payloads);
    } else {
      cursor.AppendTo(head.length, content.text);
    }
    if (field != nullptr && field->type() == FieldDescriptor::TYPE_BYTES) {
      const SharedBytes bytes = payloads.Get(content.text);
      content = {.payloads = {{0, bytes}}, .payload_bytes = bytes->size()};
    }
    if (head.wire_type() == kDelimited) head.varint = content.size();
    head.AppendTo(out.text);
    out.Append(std::move(content));
  }
  return out;
}

}  // namespace

std::string Payloads::Add(SharedBytes bytes) {
  if (bytes == nullptr || bytes->size() == 0) return "";
  const auto index = static_cast<uint32_t>(sources_.size());
  sources_.push_back(std::move(bytes));
  return {reinterpret_cast<const char*>(&index), sizeof index};
}

SharedBytes Payloads::Get(const std::string& reference) const {
  uint32_t index = std::numeric_limits<uint32_t>::max();
  if (reference.size() == sizeof index) std::memcpy(&index, reference.data(), sizeof index);
  return index < sources_.size() ? sources_[index] : MemorySource({});
}

absl::Status Malformed(const Descriptor& type) {
  return InvalidField("message", absl::StrCat("the bytes are not a valid ", type.full_name()));
}

int64_t WireBytes::size() const {
  int64_t total = 0;
  for (const Piece piece : pieces) total += std::ssize(piece);
  return total;
}

SharedBytes ShareText(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return MemorySource(std::as_bytes(std::span(*owner)), owner);
}

absl::StatusOr<std::vector<SharedBytes>> JoinPieces(const google::protobuf::Message& message,
                                                    const Payloads& payloads) {
  const std::string serialized = message.SerializeAsString();
  const Piece whole = std::as_bytes(std::span(serialized));
  Cursor cursor(&whole);
  const Outline outline = Expand(*message.GetDescriptor(), cursor, std::ssize(whole), payloads);

  std::vector<SharedBytes> pieces;
  std::string copied;
  size_t text_done = 0;
  for (const auto& [offset, bytes] : outline.payloads) {
    copied.append(outline.text, text_done, offset - text_done);
    text_done = offset;
    const int64_t size = bytes->size();
    if (size > kCopiedPayloadBytes && bytes->InPlace(0, size) != nullptr) {
      pieces.push_back(ShareText(std::exchange(copied, {})));
      pieces.push_back(bytes);
    } else {
      copied.resize(copied.size() + size);
      TENFOLD_RETURN_IF_ERROR(
          bytes->CopyTo(0, std::as_writable_bytes(std::span(copied).last(size))));
    }
  }
  copied.append(outline.text, text_done);
  if (!copied.empty()) pieces.push_back(ShareText(std::move(copied)));
  return pieces;
}

absl::StatusOr<Payloads> SplitMessage(const WireBytes& bytes, google::protobuf::Message& message,
                                      const SplitOptions& options) {
  const Descriptor& type = *message.GetDescriptor();
  Splitter splitter(bytes, options);
  std::string metadata;
  TENFOLD_RETURN_IF_ERROR(splitter.Split(type, bytes.size(), metadata));
  if (!message.ParseFromString(metadata)) return Malformed(type);
  return splitter.TakePayloads();
}

}  // namespace tenfold::proto
