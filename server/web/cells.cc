#include "server/web/cells.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tenfold/core/axes/time_text.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/tensor/logical_type.h"

namespace tenfold::web {
namespace {

const char* EmptyCell(Format format) { return format == Format::kJson ? "null" : ""; }

template <typename Number>
void AppendDigits(std::string& out, Number number) {
  std::array<char, 32> text{};
  out.append(text.data(),
             std::to_chars(text.data(), text.data() + text.size(), number).ptr - text.data());
}

void AppendReal(std::string& out, double value, DType dtype, Format format) {
  if (std::isnan(value)) {
    out += format == Format::kJson ? "null" : "nan";
  } else if (std::isinf(value) && format == Format::kJson) {
    // JSON has no infinities, but a number that is too large reads as one.
    out += value > 0 ? "1e999" : "-1e999";
  } else if (RealPartOf(dtype) == DType::kFloat64) {
    AppendDigits(out, value);
  } else {
    AppendDigits(out, static_cast<float>(value));
  }
}

void AppendNumber(std::string& out, const Scalar& value, DType dtype, Format format) {
  if (const auto* real = std::get_if<double>(&value)) {
    AppendReal(out, *real, dtype, format);
  } else if (const auto* complex = std::get_if<std::complex<double>>(&value)) {
    const bool is_json = format == Format::kJson;
    const bool has_minus = std::signbit(complex->imag()) && !std::isnan(complex->imag());
    out += is_json ? "[" : "(";
    AppendReal(out, complex->real(), dtype, format);
    out += is_json ? "," : has_minus ? "" : "+";
    AppendReal(out, complex->imag(), dtype, format);
    out += is_json ? "]" : "j)";
  } else if (dtype == DType::kBool) {
    out += ToDouble(value) != 0 ? "true" : "false";
  } else if (const auto* whole = std::get_if<int64_t>(&value)) {
    AppendDigits(out, *whole);
  } else {
    AppendDigits(out, std::get<uint64_t>(value));
  }
}

std::string DateCell(const std::string& date, Format format) {
  return format == Format::kJson ? absl::StrCat("\"", date, "\"") : TextCell(date, format);
}

Scalar ListedNumber(const v1::Tensor& list, int index) {
  if (!list.int_values().empty()) return list.int_values(index);
  if (!list.uint_values().empty()) return list.uint_values(index);
  if (!list.bool_values().empty()) return int64_t{list.bool_values(index) ? 1 : 0};
  if (!IsComplex(static_cast<DType>(list.dtype()))) return list.float_values(index);
  return std::complex(list.float_values(2 * index), list.float_values(2 * index + 1));
}

}  // namespace

int64_t MostCellBytes(DType dtype) {
  const int64_t part = SizeOf(RealPartOf(dtype)) == 8 ? 24 : 15;
  return IsComplex(dtype) ? 2 * part + 4 : part;
}

void AppendValue(std::string& out, const LabelledResult::Variable& variable, int64_t index,
                 Format format) {
  const Scalar value = variable.At(index);
  const bool is_not_a_time = variable.type.is_time() && value == Scalar(kNotATime);
  if (variable.IsMissing(index) || is_not_a_time) {
    out += EmptyCell(format);
  } else if (variable.type.kind == LogicalType::Kind::kDatetime) {
    out += DateCell(axes::FormatTime(std::get<int64_t>(value), variable.type), format);
  } else {
    AppendNumber(out, value, variable.dtype, format);
  }
}

std::string LabelCell(const LabelledAxis& axis, int64_t index, Format format) {
  if (axis.coordinate == nullptr) return absl::StrCat(index);
  const v1::Coordinate& coordinate = *axis.coordinate;
  const auto at = static_cast<int>(index);
  if (!coordinate.dates().empty()) {
    const std::string& date = coordinate.dates(at);
    return date.empty() ? EmptyCell(format) : DateCell(date, format);
  }
  if (!coordinate.has_numbers()) return TextCell(coordinate.text(at), format);
  std::string cell;
  AppendNumber(cell, ListedNumber(coordinate.numbers(), at),
               static_cast<DType>(coordinate.numbers().dtype()), format);
  return cell;
}

std::string TextCell(const std::string& text, Format format) {
  if (format == Format::kJson) return format::DumpJson(format::ValidUtf8(text));
  const size_t start = text.find_first_not_of(' ');
  const bool is_formula =
      start != std::string::npos &&
      std::string_view("=+-@\t\r\n").find(text[start]) != std::string_view::npos;
  // Some spreadsheets split at semicolons or tabs, and a formula could then begin in the middle.
  if (!is_formula && text.find_first_of("\",;\t\r\n") == std::string::npos) return text;
  return absl::StrCat(is_formula ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace tenfold::web
