// The layout is that of docs/gguf.md in ggml's repository: counts, metadata, the list of tensors,
// padding, and then the tensors' bytes.
#include "tenfold/core/format/gguf.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/str_cat.h"
#include "tenfold/core/codec/ggml_blocks.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::format {
namespace {

constexpr int64_t kMaxGgufHeaderBytes = 128 << 20;
constexpr int64_t kMaxGgufEntries = 100'000;   // Of tensors, and of metadata.
constexpr int64_t kMaxGgufNameBytes = 65'535;  // The format's limit for a key.

// By their numbers. Plain types have Tenfold's names.
constexpr auto kGgmlTypes = std::to_array<std::string_view>(
    {"float32", "float16", "Q4_0",   "Q4_1",     "",      "",       "Q5_0", "Q5_1",    "Q8_0",
     "Q8_1",    "Q2_K",    "Q3_K",   "Q4_K",     "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
     "IQ3_XXS", "IQ1_S",   "IQ4_NL", "IQ3_S",    "IQ2_S", "IQ4_XS", "int8", "int16",   "int32",
     "int64",   "float64", "IQ1_M",  "bfloat16", "",      "",       "",     "TQ1_0",   "TQ2_0",
     "",        "",        "",       "MXFP4",    "NVFP4"});

// The types of metadata by their numbers. The two gaps are text and arrays.
constexpr auto kGgufValueTypes = std::to_array<std::optional<DType>>(
    {DType::kUint8, DType::kInt8, DType::kUint16, DType::kInt16, DType::kUint32, DType::kInt32,
     DType::kFloat32, DType::kBool, std::nullopt, std::nullopt, DType::kUint64, DType::kInt64,
     DType::kFloat64});
constexpr int64_t kGgufText = 8;
constexpr int64_t kGgufArray = 9;

absl::Status DamagedGguf(std::string_view cause) {
  return absl::DataLossError("the GGUF header is damaged: " + std::string(cause));
}

absl::Status GgufOverLimit(int64_t count, std::string_view what, int64_t limit) {
  return absl::InvalidArgumentError(absl::StrCat("the GGUF header has ", count, " ",
                                                 std::string(what), "; the limit is ", limit));
}

// Reads in order, through a window that grows, so that a long header takes few requests.
class GgufCursor {
 public:
  static constexpr int64_t kMostWindowBytes = 2 << 20;

  explicit GgufCursor(const ByteSource& file) : file_(file) {}

  [[nodiscard]] int64_t position() const { return position_; }
  [[nodiscard]] bool is_big_endian() const { return is_big_endian_; }
  void set_big_endian() { is_big_endian_ = true; }

  absl::Status Skip(int64_t count) {
    if (count > file_.size() - position_) {
      return absl::DataLossError(absl::StrCat("the file is truncated or damaged: its ",
                                              file_.size(), " bytes end inside the GGUF header"));
    }
    position_ += count;
    if (position_ <= kMaxGgufHeaderBytes) return absl::OkStatus();
    return GgufOverLimit(position_, "bytes or more", kMaxGgufHeaderBytes);
  }

  // Valid until the next call. Precondition: the count is at most that of the first window.
  absl::StatusOr<std::string_view> Bytes(int64_t count) {
    const int64_t start = position_;
    TENFOLD_RETURN_IF_ERROR(Skip(count));
    if (position_ > window_start_ + std::ssize(window_)) {
      const int64_t length =
          std::clamp<int64_t>(4 * std::ssize(window_), 64 << 10, kMostWindowBytes);
      TENFOLD_ASSIGN_OR_RETURN(window_, ReadText(file_, start, length));
      window_start_ = start;
    }
    return std::string_view(window_).substr(start - window_start_, count);
  }

  absl::StatusOr<uint64_t> Bits(int64_t width) {
    TENFOLD_ASSIGN_OR_RETURN(const std::string_view bytes, Bytes(width));
    const uint64_t bits = LittleEndian(bytes);
    return is_big_endian_ ? __builtin_bswap64(bits) >> (64 - 8 * width) : bits;
  }

  // An unsigned number, or kSaturated if it is larger.
  absl::StatusOr<int64_t> Count(int64_t width = 8) {
    TENFOLD_ASSIGN_OR_RETURN(const uint64_t bits, Bits(width));
    return static_cast<int64_t>(std::min<uint64_t>(bits, kSaturated));
  }

 private:
  const ByteSource& file_;
  bool is_big_endian_ = false;
  int64_t position_ = 0;
  std::string window_;
  int64_t window_start_ = 0;
};

class GgufParser {
 public:
  GgufParser(const ByteSource& file, absl::FunctionRef<absl::Status(int64_t)> take)
      : file_(file), cursor_(file), take_(take) {}

  absl::StatusOr<GgufHeader> Parse() && {
    TENFOLD_RETURN_IF_ERROR(take_(2 * std::min(file_.size(), GgufCursor::kMostWindowBytes)));
    TENFOLD_RETURN_IF_ERROR(ReadVersion());
    TENFOLD_ASSIGN_OR_RETURN(const int64_t tensors, cursor_.Count());
    TENFOLD_ASSIGN_OR_RETURN(const int64_t keys, cursor_.Count());
    if (tensors > kMaxGgufEntries) return GgufOverLimit(tensors, "tensors", kMaxGgufEntries);
    if (keys > kMaxGgufEntries) return GgufOverLimit(keys, "keys", kMaxGgufEntries);
    for (int64_t key = 0; key < keys; ++key) TENFOLD_RETURN_IF_ERROR(ReadMetadata());
    for (int64_t tensor = 0; tensor < tensors; ++tensor) TENFOLD_RETURN_IF_ERROR(ReadTensor());

    // The format asks for a multiple of 8, and ggml itself for a power of two.
    if (alignment_ == 0 ||
        (alignment_ % 8 != 0 && !std::has_single_bit(static_cast<uint64_t>(alignment_)))) {
      return DamagedGguf("general.alignment is neither a multiple of 8 nor a power of two");
    }
    const int64_t data_start = (cursor_.position() + alignment_ - 1) / alignment_ * alignment_;
    for (auto& [name, stored] : header_.tensors) {
      if (stored.ok()) stored->raw.byte_offset = SaturatingAdd(stored->raw.byte_offset, data_start);
    }
    header_.attrs_json = DumpJson(attrs_);
    return std::move(header_);
  }

 private:
  static constexpr int kMaxArrayDepth = 8;
  // What does not fit is left out of the attributes.
  static constexpr int64_t kMaxKeptItems = 1 << 10;
  static constexpr int64_t kMaxKeptTextBytes = 64 << 10;
  static constexpr int64_t kBytesPerValue = 32;

  absl::Status ReadVersion() {
    TENFOLD_ASSIGN_OR_RETURN(const std::string_view magic, cursor_.Bytes(4));
    if (magic != "GGUF") return DamagedGguf("it does not start with 'GGUF'");
    TENFOLD_ASSIGN_OR_RETURN(int64_t version, cursor_.Count(4));
    if ((version & 0xffff) == 0) {
      cursor_.set_big_endian();
      version = __builtin_bswap32(static_cast<uint32_t>(version));
    }
    if (version == 2 || version == 3) return absl::OkStatus();
    return Unsupported(absl::StrCat("GGUF version ", version));
  }

  absl::StatusOr<std::string> ReadName() {
    TENFOLD_ASSIGN_OR_RETURN(const int64_t length, cursor_.Count());
    if (length > kMaxGgufNameBytes) {
      return GgufOverLimit(length, "bytes in a name", kMaxGgufNameBytes);
    }
    TENFOLD_RETURN_IF_ERROR(take_(512 + 3 * length));
    TENFOLD_ASSIGN_OR_RETURN(const std::string_view name, cursor_.Bytes(length));
    return ValidUtf8(name);
  }

  absl::Status ReadMetadata() {
    TENFOLD_ASSIGN_OR_RETURN(const std::string key, ReadName());
    TENFOLD_ASSIGN_OR_RETURN(const int64_t type, cursor_.Count(4));
    const int64_t room_before = attribute_room_;
    Json value;
    TENFOLD_ASSIGN_OR_RETURN(const bool is_whole, ReadValue(type, 0, &value));
    for (const auto& [name, number] : {std::pair("general.alignment", &alignment_),
                                       std::pair("split.count", &header_.split_count),
                                       std::pair("split.no", &header_.split_index)}) {
      if (key != name) continue;
      if (!value.is_number_integer() || value < 0 || value > INT32_MAX) {
        return DamagedGguf(key + " is not a count");
      }
      *number = value.get<int64_t>();
    }
    if (is_whole && Reserve(std::ssize(key))) {
      attrs_[key] = std::move(value);
    } else {
      attribute_room_ = room_before;
    }
    return take_(8 * (room_before - attribute_room_));
  }

  bool Reserve(int64_t bytes) {
    if (bytes + kBytesPerValue > attribute_room_) return false;
    attribute_room_ -= bytes + kBytesPerValue;
    return true;
  }

  // Passes over a value, and returns whether it has put all of it in `kept`, which may be null.
  absl::StatusOr<bool> ReadValue(int64_t type, int depth, Json* kept) {
    if (type >= std::ssize(kGgufValueTypes)) return DamagedGguf("a value has an unknown type");
    if (type == kGgufArray) return ReadArray(depth + 1, kept);
    if (type == kGgufText) {
      TENFOLD_ASSIGN_OR_RETURN(const int64_t length, cursor_.Count());
      if (kept == nullptr || length > kMaxKeptTextBytes || !Reserve(length)) {
        TENFOLD_RETURN_IF_ERROR(cursor_.Skip(length));
        return false;
      }
      TENFOLD_ASSIGN_OR_RETURN(*kept, cursor_.Bytes(length));
      return true;
    }
    const DType dtype = *kGgufValueTypes[type];
    TENFOLD_ASSIGN_OR_RETURN(const uint64_t bits, cursor_.Bits(SizeOf(dtype)));
    if (kept == nullptr) return false;
    *kept = JsonOfElements(dtype, std::as_bytes(std::span(&bits, 1)).first(SizeOf(dtype)));
    return Reserve(0);
  }

  absl::StatusOr<bool> ReadArray(int depth, Json* kept) {
    if (depth > kMaxArrayDepth) return GgufOverLimit(depth, "levels of arrays", kMaxArrayDepth);
    TENFOLD_ASSIGN_OR_RETURN(const int64_t type, cursor_.Count(4));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t count, cursor_.Count());
    bool is_whole = kept != nullptr && count <= kMaxKeptItems && Reserve(0);
    if (is_whole) *kept = Json::array();
    if (!is_whole && type < std::ssize(kGgufValueTypes) && kGgufValueTypes[type]) {
      TENFOLD_RETURN_IF_ERROR(
          cursor_.Skip(SaturatingMultiply(count, SizeOf(*kGgufValueTypes[type]))));
      return false;
    }
    for (int64_t item = 0; item < count; ++item) {
      Json* slot = is_whole ? &kept->emplace_back() : nullptr;
      TENFOLD_ASSIGN_OR_RETURN(is_whole, ReadValue(type, depth, slot));
    }
    return is_whole;
  }

  absl::Status ReadTensor() {
    TENFOLD_ASSIGN_OR_RETURN(const std::string name, ReadName());
    TENFOLD_ASSIGN_OR_RETURN(const int64_t rank, cursor_.Count(4));
    if (rank > kMaxRank) return GgufOverLimit(rank, "dimensions in a tensor", kMaxRank);
    // The axis that varies fastest comes first.
    Dims shape(rank);
    for (int64_t axis = rank; axis-- > 0;) {
      TENFOLD_ASSIGN_OR_RETURN(shape[axis], cursor_.Count());
    }
    TENFOLD_ASSIGN_OR_RETURN(const int64_t type, cursor_.Count(4));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t offset, cursor_.Count());
    if (header_.tensors.emplace(name, TensorOf(type, shape, offset)).second)
      return absl::OkStatus();
    return DamagedGguf("it lists " + Quoted(name) + " twice");
  }

  [[nodiscard]] absl::StatusOr<StoredTensor> TensorOf(int64_t type, const Dims& shape,
                                                      int64_t offset) const {
    TENFOLD_RETURN_IF_ERROR(CheckStoredShape(shape));
    const std::string name(type < std::ssize(kGgmlTypes) ? kGgmlTypes[type] : "");
    if (const std::optional<DType> dtype = DTypeNamed(name)) {
      return StoredTensor{{*dtype, shape, offset, cursor_.is_big_endian()}};
    }
    StoredTensor stored{.raw = {DType::kUint8, shape, offset}, .blocks = codec::GgmlBlocks(name)};
    if (stored.blocks == nullptr) {
      return Unsupported("the GGUF type " + (name.empty() ? absl::StrCat(type) : name));
    }
    if (cursor_.is_big_endian()) return Unsupported("the type " + name + " in a big-endian file");
    if (shape.empty() || shape.back() % stored.blocks->values != 0) {
      return DamagedGguf(absl::StrCat("the rows of shape ", FormatShape(shape),
                                      " are not whole blocks of ", name));
    }
    return stored;
  }

  const ByteSource& file_;
  GgufCursor cursor_;
  absl::FunctionRef<absl::Status(int64_t)> take_;
  GgufHeader header_;
  Json attrs_ = Json::object();
  int64_t attribute_room_ = 1 << 20;
  int64_t alignment_ = 32;
};

}  // namespace

absl::StatusOr<GgufHeader> DescribeGguf(const ByteSource& file,
                                        absl::FunctionRef<absl::Status(int64_t)> take) {
  return GgufParser(file, take).Parse();
}

}  // namespace tenfold::format
