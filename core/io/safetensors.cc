#include "tenfold/core/io/safetensors.h"

#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/io/header.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr size_t kMaxListedNames = 8;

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

struct Entry {
  std::optional<std::string> dtype;
  std::optional<Dims> shape;
  std::optional<Dims> data_offsets;
};

struct Contents {
  int64_t tensor_count = 0;
  std::vector<std::string> first_names;  // Quoted.
  std::optional<Entry> wanted;
};

absl::Status Malformed(std::string_view cause) {
  return absl::InvalidArgumentError("the .safetensors header is malformed: " + std::string(cause));
}

// Keeps only the wanted entry as the JSON goes by, since a tree of it all could take many times the
// header's size. Depth 1 is inside the header, 2 inside an entry, and 3 inside one of its lists.
class Scanner final : public nlohmann::json_sax<nlohmann::json> {
 public:
  // With no name, the first tensor is wanted.
  explicit Scanner(std::string_view name) : name_(name) {}

  absl::StatusOr<Contents> Scan(const std::string& text) {
    if (!nlohmann::json::sax_parse(text, this)) return Malformed(fault_);
    return contents_;
  }

  bool key(std::string& key) override {
    if (depth_ == 2) member_ = key;
    if (depth_ != 1) return true;
    in_wanted_ = false;
    if (key == "__metadata__") return true;
    if (contents_.first_names.size() < kMaxListedNames)
      contents_.first_names.push_back(Quoted(key));
    ++contents_.tensor_count;
    in_wanted_ = name_.empty() ? contents_.tensor_count == 1 : key == name_;
    if (!in_wanted_) return true;
    if (contents_.wanted) return Fail("it lists " + Quoted(key) + " twice");
    contents_.wanted.emplace();
    member_.clear();
    return true;
  }

  bool start_object(size_t /*size*/) override { return (depth_ == 0 || Other()) && Descend(); }

  bool start_array(size_t /*size*/) override {
    if (in_wanted_ && depth_ == 2 && (member_ == "shape" || member_ == "data_offsets")) {
      Entry& entry = *contents_.wanted;
      list_ = &(member_ == "shape" ? entry.shape : entry.data_offsets).emplace();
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
    if (in_wanted_ && depth_ == 2 && member_ == "dtype") contents_.wanted->dtype = value;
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

  std::string_view name_;
  Contents contents_;
  std::string fault_;
  int depth_ = 0;
  bool in_wanted_ = false;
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

absl::Status CheckChoice(const Contents& contents, std::string_view name) {
  if (contents.tensor_count == 0) {
    return absl::InvalidArgumentError("the .safetensors file holds no tensors");
  }
  const std::string held = absl::StrFormat(
      "the file holds %d: %s%s", contents.tensor_count, absl::StrJoin(contents.first_names, ", "),
      contents.tensor_count > std::ssize(contents.first_names) ? ", ..." : "");
  if (name.empty() && contents.tensor_count > 1) {
    return InvalidField("name", "a tensor must be named, since " + held);
  }
  if (contents.wanted) return absl::OkStatus();
  return FieldError(absl::StatusCode::kNotFound, "name",
                    "no tensor is named " + Quoted(name) + "; " + held);
}

absl::StatusOr<RawFormat> FormatOf(const Entry& entry, int64_t data_start) {
  if (!entry.dtype || !entry.shape || !entry.data_offsets || entry.data_offsets->size() != 2) {
    return Malformed("a tensor needs a dtype, a shape and two data_offsets");
  }
  const auto code =
      std::ranges::find(kDTypeCodes, *entry.dtype, [](const auto& pair) { return pair.first; });
  if (code == kDTypeCodes.end()) {
    const auto add_code = [](std::string* out, const auto& pair) { out->append(pair.first); };
    return absl::InvalidArgumentError(
        "the .safetensors dtype " + Quoted(*entry.dtype) +
        " is not supported; these are: " + absl::StrJoin(kDTypeCodes, ", ", add_code));
  }
  if (const absl::Status status = CheckShape(*entry.shape, "shape"); !status.ok()) {
    return Malformed(CauseOf(status));
  }
  const Dims& offsets = *entry.data_offsets;
  const int64_t bytes = SaturatingMultiply(ElementCount(*entry.shape), SizeOf(code->second));
  if (offsets[1] - offsets[0] != bytes) {
    return Malformed(absl::StrFormat("data_offsets %s do not span the %d bytes of shape %s",
                                     FormatShape(offsets), bytes, FormatShape(*entry.shape)));
  }
  return RawFormat{code->second, *entry.shape, SaturatingAdd(data_start, offsets[0])};
}

}  // namespace

absl::StatusOr<TensorView> ParseSafetensors(const SharedBytes& file, std::string_view name) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string header, ReadHeader(*file));
  TENFOLD_ASSIGN_OR_RETURN(const Contents contents, Scanner(name).Scan(header));
  TENFOLD_RETURN_IF_ERROR(CheckChoice(contents, name));
  TENFOLD_ASSIGN_OR_RETURN(const RawFormat format,
                           FormatOf(*contents.wanted, kLengthBytes + std::ssize(header)));
  return ParseDescribed(file, format);
}

}  // namespace tenfold
