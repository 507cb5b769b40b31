#include "client/cli/inspect/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

size_t CharacterCount(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string FormatTable(std::span<const Row> rows, std::string_view alignment) {
  const auto is_remark = [&](const Row& row, size_t column) {
    return row.size() < alignment.size() && column + 1 == row.size();
  };
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size() && !is_remark(row, i); ++i)
      widths[i] = std::max(widths[i], CharacterCount(Printable(row[i])));
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      const std::string gap(is_remark(row, i) ? 0 : widths[i] - CharacterCount(cell), ' ');
      absl::StrAppend(&line, alignment[i] == '<' ? cell + gap : gap + cell, "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string Brief(const Scalar& value, int digits) {
  if (const auto* real = std::get_if<double>(&value)) return absl::StrFormat("%.*g", digits, *real);
  if (const auto* number = std::get_if<std::complex<double>>(&value)) {
    return absl::StrFormat("%.*g%+.*gj", digits, number->real(), digits, number->imag());
  }
  return FormatScalar(value);
}

std::string NamedShape(const TensorInfo& info) {
  if (info.dims.empty()) return FormatShape(info.shape);
  std::string text;
  for (size_t i = 0; i < info.dims.size(); ++i)
    absl::StrAppend(&text, i == 0 ? "(" : ", ", info.dims[i], ": ", info.shape[i]);
  return text + ")";
}

}  // namespace tenfold::cli
