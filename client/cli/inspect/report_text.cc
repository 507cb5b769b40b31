#include "client/cli/inspect/report_text.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/inspect/survey.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

// Only an empty bin is blank, so that a lone outlier shows.
std::string Sparkline(std::span<const int64_t> counts) {
  constexpr std::array kBlocks = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto tallest = static_cast<double>(std::max<int64_t>(1, std::ranges::max(counts)));
  std::string line;
  for (const int64_t count : counts) {
    const double share = std::max(static_cast<double>(count), 0.0) / tallest;
    line += kBlocks[static_cast<size_t>(std::ceil(8 * share))];
  }
  return line;
}

std::string BriefRatio(double ratio) {
  return ratio >= 100 && ratio < 1e6 ? absl::StrFormat("%.0f", ratio)
                                     : absl::StrFormat("%.3g", ratio);
}

// "2 same, 1 close", without the kinds that there are none of.
std::string Tallied(std::initializer_list<std::pair<int64_t, const char*>> counts) {
  std::vector<std::string> parts;
  for (const auto& [count, kind] : counts) {
    if (count > 0) parts.push_back(absl::StrCat(count, " ", kind));
  }
  return absl::StrJoin(parts, ", ");
}

Row DiffRow(const ArrayDiff& diff) {
  Row row = {diff.name, NameOf(diff.verdict)};
  if (diff.verdict == ArrayDiff::Verdict::kShape) {
    row.push_back(FormatShape(diff.a->shape) + " in A, " + FormatShape(diff.b->shape) + " in B");
    return row;
  }
  if (!diff.was_compared()) {
    row.push_back(diff.error);
    return row;
  }
  const std::string& a_type = diff.a->stored_dtype;
  const std::string& b_type = diff.b->stored_dtype;
  row.push_back(a_type == b_type ? a_type : a_type + "/" + b_type);
  row.push_back(absl::StrCat(diff.differing, " of ", ElementCount(diff.a->shape)));
  if (const auto& figures = diff.figures) {
    // Six digits would show most cosines of interest as 1.
    row.insert(
        row.end(),
        {Brief(figures->largest), ToDouble(figures->largest) == 0 ? "-" : FormatShape(figures->at),
         Brief(figures->rmse), Brief(figures->relative), absl::StrFormat("%.9g", figures->cosine)});
  }
  row.resize(9, "-");
  return row;
}

}  // namespace

std::string NameOf(ArrayStats::Finding finding) {
  constexpr std::array kNames = {"", "nonfinite", "outlier", "unread", "damaged"};
  return kNames[static_cast<size_t>(finding)];
}

std::string NameOf(ArrayDiff::Verdict verdict) {
  constexpr std::array kNames = {"",      "same",   "close",  "differs",
                                 "shape", "only A", "only B", "error"};
  return kNames[static_cast<size_t>(verdict)];
}

std::vector<const ArrayStats*> NamedSuspects(const StatsReport& report) {
  std::vector<const ArrayStats*> suspects;
  for (const ArrayStats& array : report.arrays) {
    if (array.rank <= std::ssize(report.summary.suspects)) suspects.push_back(&array);
  }
  std::ranges::sort(suspects, {}, &ArrayStats::rank);
  return suspects;
}

std::string WhatIsWrong(const ArrayStats& array) {
  if (!array.was_read()) return "cannot be read";
  if (array.finding == ArrayStats::Finding::kOutlier && array.figures) {
    const auto& figures = *array.figures;
    const Scalar& peak = ToDouble(figures.max) == figures.peak ? figures.max : figures.min;
    return absl::StrCat("holds ", Brief(peak), ", ", BriefRatio(figures.outlier.value_or(0)),
                        " times the rest");
  }
  std::vector<std::string> kinds;
  if (array.nan > 0) kinds.push_back(absl::StrCat(array.nan, " NaN"));
  if (array.infinite > 0) kinds.push_back(absl::StrCat(*array.infinite, " infinite"));
  return "holds " + (kinds.empty() ? "infinity" : absl::StrJoin(kinds, " and "));
}

Row FigureCells(const ArrayStats& array, int digits) {
  Row cells(5, "-");
  if (const auto& figures = array.figures) {
    cells = {figures->outlier ? BriefRatio(*figures->outlier) : "-", Brief(figures->min, digits),
             Brief(figures->max, digits), Brief(figures->mean, digits),
             Brief(figures->deviation, digits)};
  }
  for (const std::optional<int64_t> count :
       {std::optional(array.nan), array.infinite, array.zero, std::optional(array.missing)}) {
    cells.push_back(count ? std::to_string(*count) : "-");
  }
  return cells;
}

std::string TableText(const StatsReport& report) {
  std::vector<Row> rows = {{"name", "shape", "dtype", "outlier", "min", "max", "mean", "std", "nan",
                            "inf", "zero", "missing", "histogram"}};
  for (const ArrayStats& array : report.arrays) {
    if (!array.was_read()) {
      rows.push_back({array.name, "cannot be read: " + array.error});
      continue;
    }
    Row row = {array.name, FormatShape(array.type->shape), array.type->stored_dtype};
    std::ranges::move(FigureCells(array, /*digits=*/6), std::back_inserter(row));
    row.push_back(array.histogram ? Sparkline(array.histogram->counts) : "-");
    rows.push_back(std::move(row));
  }
  for (const auto& [name, type] : report.skipped) rows.push_back(SkippedRow(name, type));
  return FormatTable(rows, "<<<>>>>>>>>><");
}

std::string TableText(const DiffReport& report) {
  std::vector<Row> rows = {
      {"name", "verdict", "dtype", "differing", "largest", "at", "rmse", "relative", "cosine"}};
  for (const ArrayDiff& diff : report.arrays) rows.push_back(DiffRow(diff));
  for (const auto& [name, type] : report.skipped) rows.push_back(SkippedRow(name, type));
  return FormatTable(rows, "<<<>><>>>");
}

std::string SummaryText(const StatsReport& report) {
  const StatsSummary& all = report.summary;
  const std::string findings = Tallied({{all.damaged, "damaged"},
                                        {all.nonfinite, "with NaN or infinity"},
                                        {all.outliers, "with an outlier"},
                                        {all.unread, "not read"}});
  std::vector<Row> suspects;
  for (const ArrayStats* array : NamedSuspects(report)) {
    suspects.push_back({"", array->name, WhatIsWrong(*array)});
  }
  const int64_t unnamed = all.damaged + all.nonfinite + all.outliers - std::ssize(suspects);
  if (unnamed > 0) suspects.push_back({"", absl::StrCat("and ", unnamed, " more")});
  return absl::StrCat(Counted(all.arrays, "array"), ", ", Counted(all.elements, "element"), ": ",
                      findings.empty() ? "no NaN, infinity or outlier" : findings, "\n",
                      FormatTable(suspects, "<<<"));
}

std::string SummaryText(const DiffReport& report) {
  const DiffSummary& all = report.summary;
  const std::string verdicts = Tallied({{all.same, "same"},
                                        {all.close, "close"},
                                        {all.differs, "different"},
                                        {all.shape, "of another shape"},
                                        {all.only_a, "only in A"},
                                        {all.only_b, "only in B"},
                                        {all.errors, "not compared"}});
  std::string text =
      absl::StrCat(Counted(all.arrays, "array"), verdicts.empty() ? "" : ": ", verdicts, "\n");
  if (all.differing > 0) {
    absl::StrAppend(&text, all.differing, " of ", Counted(all.elements, "element"),
                    all.differing == 1 ? " differs\n" : " differ\n");
  }
  if (!all.worst.empty()) {
    absl::StrAppend(&text, "largest relative error: ", Brief(all.worst_relative), ", in ",
                    Printable(all.worst), "\n");
  }
  if (all.only_a > 0 && all.only_b > 0 && all.only_a + all.only_b == all.arrays) {
    text += "no name is on both sides; --strip and --rename map them\n";
  }
  return text;
}

}  // namespace tenfold::cli
