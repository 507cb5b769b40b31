#include "tenfold/core/io/safetensors.h"

#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

constexpr int64_t kLengthBytes = 8;

constexpr auto kDTypeCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"BOOL", DType::kBool},
    {"I8", DType::kInt8},
    {"I16", DType::kInt16},
    {"I32", DType::kInt32},
    {"I64", DType::kInt64},
    {"U8", DType::kUint8},
    {"U16", DType::kUint16},
    {"U32", DType::kUint32},
    {"U64", DType::kUint64},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBfloat16},
    {"F32", DType::kFloat32},
    {"F64", DType::kFloat64},
    {"C64", DType::kComplex64},
});

constexpr auto kFloat8Codes = std::to_array<std::pair<std::string_view, Float8>>({
    {"F8_E4M3", Float8::kE4m3fn},
    {"F8_E5M2", Float8::kE5m2},
    {"F8_E4M3FNUZ", Float8::kE4m3fnuz},
    {"F8_E5M2FNUZ", Float8::kE5m2fnuz},
    {"F8_E8M0", Float8::kE8m0},
});

struct Entry {
  std::optional<std::string> dtype;
  std::optional<Dims> shape;
  std::optional<Dims> data_offsets;
};

absl::Status Malformed(std::string_view cause) {
  return absl::InvalidArgumentError("the .safetensors header is malformed: " + std::string(cause));
}

absl::StatusOr<StoredTensor> StoredOf(const Entry& entry, int64_t data_start) {
  if (!entry.dtype || !entry.shape || !entry.data_offsets || entry.data_offsets->size() != 2) {
    return Malformed("a tensor needs a dtype, a shape and two data_offsets");
  }
  const auto first = [](const auto& pair) { return pair.first; };
  const auto code = std::ranges::find(kDTypeCodes, *entry.dtype, first);
  const auto float8 = std::ranges::find(kFloat8Codes, *entry.dtype, first);
  if (code == kDTypeCodes.end() && float8 == kFloat8Codes.end()) {
    return absl::InvalidArgumentError(
        "the .safetensors dtype " + Quoted(*entry.dtype) +
        " is not supported; bool, integers, floats of 8 to 64 bits and complex64 are");
  }
  if (const absl::Status status = CheckShape(*entry.shape, "shape"); !status.ok()) {
    return Malformed(CauseOf(status));
  }
  const Dims& offsets = *entry.data_offsets;
  StoredTensor stored{{DType::kUint8, *entry.shape, SaturatingAdd(data_start, offsets[0])}};
  if (code != kDTypeCodes.end()) stored.raw.dtype = code->second;
  if (float8 != kFloat8Codes.end()) stored.float8 = float8->second;
  const int64_t bytes = SaturatingMultiply(ElementCount(*entry.shape), SizeOf(stored.raw.dtype));
  if (offsets[1] - offsets[0] != bytes) {
    return Malformed(absl::StrFormat("data_offsets %s do not span the %d bytes of shape %s",
                                     FormatShape(offsets), bytes, FormatShape(*entry.shape)));
  }
  return stored;
}

// Keeps only what describes tensors as the JSON goes by, since a tree of it all could take many
// times the header's size. Depth 1 is inside the header, 2 inside an entry, and 3 inside one of its
// lists.
class Scanner final : public nlohmann::json_sax<nlohmann::json> {
 public:
  absl::StatusOr<SafetensorsHeader> Scan(const std::string& text) {
    if (!nlohmann::json::sax_parse(text, this)) return Malformed(fault_);
    SafetensorsHeader header{.metadata_json = "{" + metadata_ + "}"};
    for (const auto& [name, entry] : entries_) {
      header.tensors.emplace(name, StoredOf(entry, kLengthBytes + std::ssize(text)));
    }
    return header;
  }

  bool key(std::string& key) override {
    if (depth_ == 2) member_ = key;
    if (depth_ != 1) return true;
    entry_ = nullptr;
    member_.clear();
    if (key == "__metadata__") return true;
    if (entries_.size() == kMaxSafetensorsTensors) {
      return Fail(absl::StrFormat("it lists more than %d tensors", kMaxSafetensorsTensors));
    }
    const auto [added, is_new] = entries_.try_emplace(key);
    entry_ = &added->second;
    return is_new || Fail("it lists " + Quoted(key) + " twice");
  }

  bool start_object(size_t /*size*/) override { return (depth_ == 0 || Other()) && Descend(); }

  bool start_array(size_t /*size*/) override {
    if (entry_ != nullptr && depth_ == 2 && (member_ == "shape" || member_ == "data_offsets")) {
      list_ = &(member_ == "shape" ? entry_->shape : entry_->data_offsets).emplace();
      return Descend();
    }
    return Other() && Descend();
  }

  bool end_object() override { return Ascend(); }
  bool end_array() override { return Ascend(); }

  bool number_unsigned(uint64_t value) override {
    if (list_ == nullptr || value > uint64_t{kSaturated}) return Other();
    if (list_->size() == kMaxRank) {
      return Fail(absl::StrFormat("%s has more than %d numbers", member_, kMaxRank));
    }
    list_->push_back(static_cast<int64_t>(value));
    return true;
  }

  bool string(std::string& value) override {
    if (entry_ != nullptr && depth_ == 2 && member_ == "dtype") entry_->dtype = value;
    if (entry_ == nullptr && depth_ == 2 && !member_.empty()) {
      metadata_ += (metadata_.empty() ? "" : ",") + nlohmann::json(member_).dump() + ":" +
                   nlohmann::json(value).dump();
      member_.clear();
    }
    return Other();
  }

  bool null() override { return Other(); }
  bool boolean(bool /*value*/) override { return Other(); }
  bool number_integer(int64_t /*value*/) override { return Other(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Other(); }
  bool binary(binary_t& /*value*/) override { return Other(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return Fail(absl::StrFormat("it is not valid JSON at its byte %d", position));
  }

 private:
  static constexpr int kMaxDepth = 16;

  // A value that means nothing here is passed over, except where it may not stand.
  bool Other() {
    if (depth_ == 0) return Fail("it is not a JSON object");
    return list_ == nullptr || Fail(member_ + " must hold integers from 0 to 2^63 - 1");
  }

  bool Descend() {
    return ++depth_ <= kMaxDepth || Fail(absl::StrFormat("it nests deeper than %d", kMaxDepth));
  }

  bool Ascend() {
    --depth_;
    list_ = nullptr;
    return true;
  }

  bool Fail(std::string fault) {
    fault_ = std::move(fault);
    return false;
  }

  std::map<std::string, Entry> entries_;
  std::string metadata_;
  std::string fault_;
  int depth_ = 0;
  Entry* entry_ = nullptr;
  std::string member_;
  Dims* list_ = nullptr;
};

absl::StatusOr<std::string> ReadHeader(const ByteSource& file) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string start, ReadText(file, 0, kLengthBytes));
  const uint64_t length = LittleEndian(start);
  if (length > uint64_t{kMaxSafetensorsHeaderBytes}) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the .safetensors header has %d bytes; the limit is %d", length,
                        kMaxSafetensorsHeaderBytes));
  }
  if (file.size() < kLengthBytes + static_cast<int64_t>(length)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the file is truncated: it ends inside the .safetensors header, after %d bytes",
        file.size()));
  }
  return ReadText(file, kLengthBytes, static_cast<int64_t>(length));
}

}  // namespace

absl::StatusOr<SafetensorsHeader> DescribeSafetensors(const ByteSource& file) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string header, ReadHeader(file));
  return Scanner().Scan(header);
}

absl::StatusOr<TensorView> ParseSafetensors(const SharedBytes& file, std::string_view name) {
  TENFOLD_ASSIGN_OR_RETURN(const SafetensorsHeader header, DescribeSafetensors(*file));
  const auto& tensors = header.tensors;
  const auto found = name.empty() && tensors.size() == 1 ? tensors.begin() : tensors.find(name);
  if (found == tensors.end()) {
    std::vector<std::string> names;
    names.reserve(tensors.size());
    for (const auto& entry : tensors) names.push_back(entry.first);
    return NoSuchTensor(name, names);
  }
  TENFOLD_RETURN_IF_ERROR(found->second.status());
  return ViewOf(file, *found->second);
}

}  // namespace tenfold
