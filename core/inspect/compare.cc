#include "tenfold/core/inspect/compare.h"

#include <algorithm>
#include <cmath>

#include "tenfold/core/inspect/array_diff.h"
#include "tenfold/core/inspect/names.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::inspect {
namespace {

using Verdict = ArrayDiff::Verdict;

absl::Status CheckTolerance(double tolerance, std::string_view field) {
  if (tolerance >= 0 && std::isfinite(tolerance)) return absl::OkStatus();
  return InvalidField(field, FormatScalar(tolerance) + " is not a finite number of 0 or more");
}

bool IsPairChosen(const Counterparts& pair, std::span<const std::string> patterns) {
  return IsChosen(pair.name, patterns) || (pair.a != nullptr && IsChosen(pair.a->name, patterns)) ||
         (pair.b != nullptr && IsChosen(pair.b->name, patterns));
}

absl::Status CheckComparable(const absl::StatusOr<OpenedArray>& opened) {
  TENFOLD_RETURN_IF_ERROR(opened.status());
  if (!opened->logical_type.name().empty()) {
    return absl::InvalidArgumentError("times and text are not compared");
  }
  if (!IsComplex(opened->array.dtype())) return absl::OkStatus();
  return absl::InvalidArgumentError("complex arrays are not compared");
}

// What a row has no figure for comes last.
double SortFigure(const ArrayDiff& row, std::string_view key) {
  if (key == "name") return 0;
  if (!row.was_compared()) return -HUGE_VAL;
  if (key == "differing") return static_cast<double>(row.differing);
  if (!row.figures) return -HUGE_VAL;
  if (key == "largest") return ToDouble(row.figures->largest);
  return key == "rmse" ? row.figures->rmse : row.figures->relative;
}

DiffSummary SummaryOf(std::span<const ArrayDiff> rows) {
  DiffSummary summary{.arrays = std::ssize(rows)};
  const std::array by_verdict = {&summary.same,   &summary.close,  &summary.differs, &summary.shape,
                                 &summary.only_a, &summary.only_b, &summary.errors};
  for (const ArrayDiff& row : rows) {
    ++*by_verdict[static_cast<size_t>(row.verdict) - static_cast<size_t>(Verdict::kSame)];
    if (!row.was_compared()) continue;
    summary.elements = SaturatingAdd(summary.elements, ElementCount(row.a->shape));
    summary.differing = SaturatingAdd(summary.differing, row.differing);
    if (!row.figures || std::isnan(summary.worst_relative)) continue;
    if (row.figures->relative <= summary.worst_relative) continue;
    summary.worst = row.name;
    summary.worst_relative = row.figures->relative;
  }
  return summary;
}

}  // namespace

absl::Status Comparer::Check(const DiffOptions& options) {
  TENFOLD_RETURN_IF_ERROR(CheckTolerance(options.tolerances.absolute, "atol"));
  TENFOLD_RETURN_IF_ERROR(CheckTolerance(options.tolerances.relative, "rtol"));
  TENFOLD_RETURN_IF_ERROR(CheckRenames(options.renames));
  return FindSortKey(options.sort, kDiffSortKeys).status();
}

absl::StatusOr<std::unique_ptr<Comparer>> Comparer::Create(DiffSide a, DiffSide b,
                                                           DiffOptions options, Context context,
                                                           const MemoryMeter& meter) {
  std::unique_ptr<Comparer> self(new Comparer(std::move(options), std::move(context)));
  const std::span<const std::string> patterns = self->options_.patterns;
  int64_t bytes = 0;
  for (const DiffSide* side : {&a, &b}) {
    for (const SourceListing::Entry& entry : side->listing.entries) bytes += RowBytes(entry);
  }
  if (meter) TENFOLD_RETURN_IF_ERROR(meter(bytes));
  const auto charge_thrice = [&](int64_t more) {
    return meter ? meter(3 * more) : absl::OkStatus();
  };
  TENFOLD_ASSIGN_OR_RETURN(
      std::vector<Counterparts> pairs,
      FindCounterparts(a, b, self->options_.renames, self->context(), charge_thrice));
  self->report_.arrays.reserve(pairs.size());
  for (Counterparts& pair : pairs) {
    TENFOLD_RETURN_IF_ERROR(self->CheckStop());
    if (IsPairChosen(pair, patterns)) self->AddRow(std::move(pair));
  }
  if (self->arrays_.empty() && !patterns.empty()) return NoArrayMatches();
  std::vector<SkippedObject>& skipped = self->report_.skipped;
  TENFOLD_RETURN_IF_ERROR(self->ChooseSkipped(a.listing, patterns, skipped));
  TENFOLD_RETURN_IF_ERROR(self->ChooseSkipped(b.listing, patterns, skipped));
  std::ranges::stable_sort(skipped, {}, &SkippedObject::name);
  const auto repeats = std::ranges::unique(skipped, {}, &SkippedObject::name);
  skipped.erase(repeats.begin(), repeats.end());
  return self;
}

void Comparer::AddRow(Counterparts pair) {
  ArrayDiff& row = report_.arrays.emplace_back(ArrayDiff{.name = std::move(pair.name)});
  auto& arrays = arrays_.emplace_back();
  const auto describe = [&](const SourceListing::Entry* entry, std::string& name,
                            std::optional<ArrayType>& type) {
    if (entry == nullptr) return;
    if (entry->name != row.name) name = entry->name;
    if (entry->array.ok() && entry->array->logical_type.name().empty())
      type = TypeOf(*entry->array);
  };
  describe(pair.a, row.name_a, row.a);
  describe(pair.b, row.name_b, row.b);
  if (pair.a == nullptr || pair.b == nullptr) {
    row.verdict = pair.a != nullptr ? Verdict::kOnlyA : Verdict::kOnlyB;
    return;
  }
  absl::Status refusal = CheckComparable(pair.a->array);
  refusal.Update(CheckComparable(pair.b->array));
  if (!refusal.ok()) {
    Fail(arrays_.size() - 1, refusal);
  } else if (row.a->shape != row.b->shape) {
    row.verdict = Verdict::kShape;
  } else {
    arrays.emplace(std::move(pair.a->array->array), std::move(pair.b->array->array));
  }
}

int64_t Comparer::elements_to_read() const {
  int64_t elements = 0;
  for (const auto& arrays : arrays_) {
    if (arrays) elements = SaturatingAdd(elements, ElementCount(arrays->first.shape()));
  }
  return elements;
}

std::unique_ptr<Examination> Comparer::Begin(size_t row) {
  const auto& arrays = arrays_[row];
  if (!arrays) return nullptr;
  return ExaminePair(arrays->first, arrays->second, options_.tolerances, report_.arrays[row]);
}

void Comparer::Fail(size_t row, const absl::Status& error) {
  ArrayDiff& diff = report_.arrays[row];
  diff.verdict = Verdict::kError;
  diff.error = CauseOf(error);
  diff.differing = 0;
  diff.figures.reset();
}

DiffReport Comparer::Finish() {
  arrays_ = {};
  report_.summary = SummaryOf(report_.arrays);
  const std::string_view key = kDiffSortKeys[*FindSortKey(options_.sort, kDiffSortKeys)];
  SortLargestFirst(report_.arrays, [&](const ArrayDiff& row) { return SortFigure(row, key); });
  if (options_.reverse) std::ranges::reverse(report_.arrays);
  return std::move(report_);
}

}  // namespace tenfold::inspect
