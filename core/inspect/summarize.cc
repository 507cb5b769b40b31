#include "tenfold/core/inspect/summarize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/inspect/array_stats.h"
#include "tenfold/core/inspect/names.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::inspect {
namespace {

using Finding = ArrayStats::Finding;

// An array's `outlier` is its peak over the root mean square of its other nonzero elements. For
// noise from a normal distribution that stays under 7, at any size. Trained weights have longer
// tails, so to be a finding it must also be some times the median over the file's arrays.
constexpr double kLeastOutlier = 10;
constexpr double kOutlierOverMedian = 3;
constexpr size_t kLeastPeers = 3;
constexpr size_t kMostSuspectsNamed = 10;

double OutlierOf(const ArrayStats& row) {
  return row.figures ? row.figures->outlier.value_or(-HUGE_VAL) : -HUGE_VAL;
}

double OutlierThreshold(std::span<const ArrayStats> rows) {
  std::vector<double> outliers;
  for (const ArrayStats& row : rows) {
    if (OutlierOf(row) > 0) outliers.push_back(OutlierOf(row));
  }
  if (outliers.size() < kLeastPeers) return kLeastOutlier;
  const auto median = outliers.begin() + (std::ssize(outliers) - 1) / 2;
  std::ranges::nth_element(outliers, median);
  return std::max(kLeastOutlier, kOutlierOverMedian * *median);
}

// Gives each row its finding, and counts those.
StatsSummary Judge(std::span<ArrayStats> rows) {
  StatsSummary summary{.arrays = std::ssize(rows), .outlier_threshold = OutlierThreshold(rows)};
  for (ArrayStats& row : rows) {
    if (!row.was_read()) {
      ++(row.finding == Finding::kUnread ? summary.unread : summary.damaged);
      continue;
    }
    summary.elements = SaturatingAdd(summary.elements, ElementCount(row.type->shape));
    // A complex array's infinities are not counted, but they show in its deviation.
    if (row.nan > 0 || row.infinite > 0 || (row.figures && std::isnan(row.figures->deviation))) {
      row.finding = Finding::kNonfinite;
      ++summary.nonfinite;
    } else if (OutlierOf(row) >= summary.outlier_threshold) {
      row.finding = Finding::kOutlier;
      ++summary.outliers;
    }
  }
  return summary;
}

// Arrays with NaN or infinity stay in order of name, since the first is often the others' cause.
void Rank(std::span<ArrayStats> rows, StatsSummary& summary) {
  std::vector<size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const Finding finding = rows[i].finding;
    if (finding == Finding::kDamaged) return std::pair(0, 0.0);
    if (finding == Finding::kNonfinite) return std::pair(1, 0.0);
    return std::pair(finding == Finding::kUnread ? 3 : 2, -OutlierOf(rows[i]));
  });
  int64_t rank = 0;
  for (const size_t i : order) {
    rows[i].rank = ++rank;
    if (rows[i].is_suspect() && summary.suspects.size() < kMostSuspectsNamed) {
      summary.suspects.push_back(rows[i].name);
    }
  }
}

// What a row has no figure for comes last.
double SortFigure(const ArrayStats& row, std::string_view key) {
  if (key == "rank") return -static_cast<double>(row.rank);
  if (key == "name") return 0;
  if (!row.was_read()) return -HUGE_VAL;
  if (key == "size") return static_cast<double>(ElementCount(row.type->shape));
  if (key == "nan") return static_cast<double>(row.nan);
  if (key == "inf") return static_cast<double>(row.infinite.value_or(0));
  if (key == "zero") return static_cast<double>(row.zero.value_or(0));
  if (key == "missing") return static_cast<double>(row.missing);
  if (!row.figures) return -HUGE_VAL;
  if (key == "min") return ToDouble(row.figures->min);
  if (key == "max") return ToDouble(row.figures->max);
  if (key == "peak") return row.figures->peak.value_or(-HUGE_VAL);
  if (key == "mean") return ToDouble(row.figures->mean);
  return key == "std" ? row.figures->deviation : OutlierOf(row);
}

}  // namespace

absl::Status Summarizer::Check(const StatsOptions& options) {
  if (options.bins < 0 || options.bins > kMaxStatsBins) {
    return InvalidField("bins", absl::StrCat(options.bins, " is not from 0 to ", kMaxStatsBins));
  }
  return FindSortKey(options.sort, kStatsSortKeys).status();
}

absl::StatusOr<std::unique_ptr<Summarizer>> Summarizer::Create(SourceListing listing,
                                                               const std::string& path,
                                                               StatsOptions options,
                                                               Context context,
                                                               const MemoryMeter& meter) {
  std::unique_ptr<Summarizer> self(new Summarizer(std::move(options), std::move(context)));
  const std::span<const std::string> patterns = self->options_.patterns;
  std::vector<SourceListing::Entry*> chosen;
  int64_t bytes = 0;
  for (SourceListing::Entry& entry : listing.entries) {
    TENFOLD_RETURN_IF_ERROR(self->CheckStop());
    entry.name = ShownName(entry.name, path);
    if (!IsChosen(entry.name, patterns)) continue;
    chosen.push_back(&entry);
    bytes += RowBytes(entry) + int64_t{32} * self->options_.bins;
  }
  if (chosen.empty() && !patterns.empty()) return NoArrayMatches();
  if (meter) TENFOLD_RETURN_IF_ERROR(meter(bytes));
  std::ranges::stable_sort(chosen, NameComesFirst, &SourceListing::Entry::name);
  self->report_.arrays.reserve(chosen.size());
  for (SourceListing::Entry* entry : chosen) self->AddRow(std::move(*entry));
  TENFOLD_RETURN_IF_ERROR(self->ChooseSkipped(listing, patterns, self->report_.skipped));
  return self;
}

void Summarizer::AddRow(SourceListing::Entry entry) {
  ArrayStats& row = report_.arrays.emplace_back(ArrayStats{.name = std::move(entry.name)});
  std::optional<Array>& array = arrays_.emplace_back();
  if (!entry.array.ok()) {
    // A listing tells only in words that an array breaks off.
    row.error = CauseOf(entry.array.status());
    row.finding =
        absl::StrContains(row.error, "is truncated") ? Finding::kDamaged : Finding::kUnread;
  } else if (const std::string type = entry.array->logical_type.name(); !type.empty()) {
    row.error = "it holds " + type + ", not numbers";
    row.finding = Finding::kUnread;
  } else {
    row.type = TypeOf(*entry.array);
    array = std::move(entry.array->array);
    if (IsComplex(array->dtype())) complex_rows_.push_back(arrays_.size() - 1);
  }
}

int64_t Summarizer::elements_to_read() const {
  int64_t elements = 0;
  for (const std::optional<Array>& array : arrays_) {
    if (array) elements = SaturatingAdd(elements, ElementCount(array->shape()));
  }
  return SaturatingMultiply(elements, options_.bins > 0 ? 2 : 1);
}

std::optional<Round> Summarizer::NextRound() {
  if (complex_rows_.empty()) return Inspection::NextRound();
  const size_t row = complex_rows_.back();
  complex_rows_.pop_back();
  absl::StatusOr<Round> round = PlanComplexStats(*arrays_[row], context(), report_.arrays[row]);
  return Round{round.ok() ? round->working_bytes : 0, [this, row, round] {
                 return Settle(row, round.ok() ? round->run() : round.status());
               }};
}

std::unique_ptr<Examination> Summarizer::Begin(size_t row) {
  if (!arrays_[row] || IsComplex(arrays_[row]->dtype())) return nullptr;
  return ExamineArray(*arrays_[row], options_.bins, report_.arrays[row]);
}

void Summarizer::Fail(size_t row, const absl::Status& error) {
  ArrayStats& stats = report_.arrays[row];
  stats =
      ArrayStats{std::move(stats.name), std::move(stats.type), Finding::kDamaged, CauseOf(error)};
}

StatsReport Summarizer::Finish() {
  arrays_ = {};
  report_.summary = Judge(report_.arrays);
  Rank(report_.arrays, report_.summary);
  const std::string_view key = kStatsSortKeys[*FindSortKey(options_.sort, kStatsSortKeys)];
  SortLargestFirst(report_.arrays, [&](const ArrayStats& row) { return SortFigure(row, key); });
  if (options_.reverse) std::ranges::reverse(report_.arrays);
  return std::move(report_);
}

}  // namespace tenfold::inspect
