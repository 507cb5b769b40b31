#include "tenfold/core/format/zarr_types.h"

#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/names.h"

namespace tenfold::format {
namespace {

std::optional<Element> ParseRealFill(const Json& value, DType dtype) {
  if (const std::string text = TextOf(value); text.starts_with("0x")) {
    uint64_t bits = 0;
    if (std::ssize(text) != 2 + 2 * SizeOf(dtype) || !absl::SimpleHexAtoi(text, &bits)) return {};
    Element element{};
    std::memcpy(element.data(), &bits, sizeof(bits));
    return element;
  }
  const std::optional<Scalar> number = NumberOf(value);
  return number ? ToElement(*number, dtype) : std::nullopt;
}

void SetFixedText(const FixedText& text, ZarrArray& array) {
  array.fixed_text = text;
  array.logical_type = text.type();
}

}  // namespace

absl::Status BadMember(const char* name, const Json& value) {
  return absl::DataLossError(absl::StrCat("its metadata has a bad ", name, ": ", Shown(value)));
}

std::string ExtensionName(const Json& value) {
  return TextOf(value.is_string() ? value : Member(value, "name"));
}

absl::StatusOr<codec::StoredType> ParseType(const Json& value) {
  const std::string text = TextOf(value);
  if (const std::optional<DType> dtype = DTypeNamed(text)) return codec::StoredType{*dtype};
  const bool has_order = text.find_first_of("<>|=") == 0;
  for (const DTypeInfo& info : kDTypes) {
    const std::string code = "biufc"[static_cast<size_t>(info.kind)] + std::to_string(info.size);
    if (text.substr(has_order ? 1 : 0) == code)
      return codec::StoredType{info.dtype, text[0] == '>'};
  }
  return Unsupported("the type " + Shown(value));
}

std::optional<LogicalType> VariableTextType(const std::string& codec) {
  if (codec != "vlen-utf8" && codec != "vlen-bytes") return std::nullopt;
  return LogicalTypeNamed(codec == "vlen-utf8" ? "str" : "bytes");
}

absl::Status ParseZarr2Type(const Json& metadata, ZarrArray& array) {
  const Json& dtype = Member(metadata, "dtype");
  const Json& filters = Member(metadata, "filters");
  const std::string code = TextOf(dtype);
  const std::optional<LogicalType> time =
      code.find_first_of("<>") == 0 ? LogicalTypeNamed(code.substr(1)) : std::nullopt;
  if (code == "|O") {
    const std::optional<LogicalType> text = VariableTextType(
        filters.is_array() && !filters.empty() ? TextOf(Member(filters[0], "id")) : "");
    if (!text) return Unsupported("the type '|O', which holds objects by " + Shown(filters) + ",");
    array.logical_type = *text;
  } else if (const std::optional<FixedText> text = FixedText::Named(code)) {
    SetFixedText(*text, array);
  } else if (time && time->is_time()) {
    array.logical_type = *time;
    array.chain.type = {DType::kInt64, code[0] == '>'};
  } else {
    TENFOLD_ASSIGN_OR_RETURN(array.chain.type, ParseType(dtype));
  }
  return absl::OkStatus();
}

absl::Status ParseZarr3Type(const Json& type, ZarrArray& array) {
  const std::string name = ExtensionName(type);
  const Json& options = Member(type, "configuration");
  if (name == "numpy.datetime64" || name == "numpy.timedelta64") {
    std::string unit = TextOf(Member(options, "unit"));
    if (unit == "μs") unit = "us";
    const Json& scale = Member(options, "scale_factor");
    const std::optional<LogicalType> time = LogicalTypeNamed(
        name.substr(6) + (unit == "generic" ? "" : "[" + DumpJson(scale) + unit + "]"));
    if (!time) return BadMember("data_type", type);
    array.logical_type = *time;
    array.chain.type.dtype = DType::kInt64;
  } else if (name == "null_terminated_bytes" || name == "fixed_length_utf32") {
    const Json& length = Member(options, "length_bytes");
    const int64_t unit = name == "fixed_length_utf32" ? 4 : 1;
    const int64_t bytes =
        length.is_number_unsigned() && length <= INT32_MAX ? length.get<int>() : 0;
    if (bytes == 0 || bytes % unit != 0) return BadMember("data_type", type);
    SetFixedText({bytes / unit, unit == 4}, array);
  } else if (name == "string" || name == "bytes" || name == "variable_length_bytes") {
    array.logical_type.kind =
        name == "string" ? LogicalType::Kind::kString : LogicalType::Kind::kBytes;
  } else if (const std::optional<DType> dtype = DTypeNamed(name)) {
    array.chain.type.dtype = *dtype;
  } else {
    return Unsupported("the type " + Quoted(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<Element> ParseFill(const Json& value, DType dtype) {
  if (value.is_null()) return Element{};
  const DType part = RealPartOf(dtype);
  const bool is_pair = IsComplex(dtype) && value.is_array() && value.size() == 2;
  std::optional<Element> fill = ParseRealFill(is_pair ? value[0] : value, part);
  const std::optional<Element> imaginary = is_pair ? ParseRealFill(value[1], part) : Element{};
  if (!fill || !imaginary) return BadMember("fill_value", value);
  std::memcpy(fill->data() + SizeOf(part), imaginary->data(), SizeOf(part));
  return *fill;
}

absl::Status ParseArrayFill(const Json& value, ZarrArray& array) {
  const LogicalType& type = array.logical_type;
  if (type.kind == LogicalType::Kind::kBytes) {
    if (!absl::Base64Unescape(TextOf(value), &array.text_fill)) array.text_fill = TextOf(value);
    if (array.fixed_text) array.text_fill.resize(array.text_fill.find_last_not_of('\0') + 1);
  } else if (type.is_text()) {
    array.text_fill = TextOf(value);
  } else {
    const bool is_nat = type.is_time() && (value == "NaT" || value.is_null());
    TENFOLD_ASSIGN_OR_RETURN(array.chain.fill,
                             ParseFill(is_nat ? Json(kNotATime) : value, array.chain.type.dtype));
  }
  return absl::OkStatus();
}

}  // namespace tenfold::format
