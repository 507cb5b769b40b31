#include "client/cli/table_hint.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

std::string PythonString(const std::string& text) {
  return "'" + absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"'", "\\'"}}) + "'";
}

bool IsNumber(const std::string& cell) { return ParseReal(cell).ok(); }

// The expression for the first column of numbers, or nothing if this is not a table of text.
std::string TextColumn(const std::string& file, const std::string& start) {
  const auto is_binary = [](unsigned char c) { return c < ' ' && !absl::ascii_isspace(c); };
  const std::vector<std::string> lines =
      Split(std::string(absl::StripPrefix(start, "\xEF\xBB\xBF")), '\n');
  if (lines.size() < 2 || std::ranges::any_of(start, is_binary)) return "";
  const size_t found = lines[0].find_first_of(",\t;");
  const char separator = found == std::string::npos ? ',' : lines[0][found];
  const std::vector<std::string> names = Split(lines[0], separator);
  const std::vector<std::string> cells = Split(lines[1], separator);
  const auto column = static_cast<size_t>(std::ranges::find_if(cells, IsNumber) - cells.begin());
  if (column >= std::min(names.size(), cells.size())) return "";

  const char* option = separator == ',' ? "" : separator == ';' ? ", sep=';'" : ", sep='\\t'";
  if (IsNumber(names[column]))
    return absl::StrFormat("pandas.read_csv(%s%s, header=None)[%d]", file, option, column);
  const std::string name(absl::StripSuffix(absl::StripPrefix(names[column], "\""), "\""));
  return absl::StrFormat("pandas.read_csv(%s%s)[%s]", file, option, PythonString(name));
}

std::string ColumnByExtension(const std::string& file, const std::string& path) {
  for (const auto& [extension, reader] :
       {std::pair(".csv", "csv"), std::pair(".csv.gz", "csv"), std::pair(".tsv", "table"),
        std::pair(".parquet", "parquet"), std::pair(".feather", "feather"),
        std::pair(".xlsx", "excel")}) {
    if (absl::AsciiStrToLower(path).ends_with(extension))
      return absl::StrFormat("pandas.read_%s(%s)['COLUMN']", reader, file);
  }
  return "";
}

bool TakesOnlyAColumn(Op op) {
  return !HasTrait(op, kPair) && op != Op::kQuantile && op != Op::kTopk;
}

}  // namespace

bool ExplainTable(const std::string& path, const std::string& start, std::span<const Op> ops) {
  const std::string file = path == "-" ? "sys.stdin" : PythonString(path);
  std::string column = TextColumn(file, start);
  if (column.empty()) column = ColumnByExtension(file, path);
  if (column.empty()) return false;
  const auto op = std::ranges::find_if(ops, TakesOnlyAColumn);
  Tell((path == "-" ? "standard input" : Quoted(path)) +
       " is a table, and this command reads arrays. This line of Python reduces a column:");
  std::cerr << absl::StrFormat("  import %spandas, tenfold; print(tenfold.%s(%s, skip_nan=True))\n",
                               path == "-" ? "sys, " : "",
                               std::string(NameOf(op == ops.end() ? Op::kMean : *op)), column);
  return true;
}

bool ExplainTableFile(const std::string& path, std::span<const Op> ops) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(size_t{64} << 10, '\0');
  start.resize(std::ifstream(path).read(start.data(), std::ssize(start)).gcount());
  return ExplainTable(path, start, ops);
}

}  // namespace tenfold::cli
