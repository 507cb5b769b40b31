#include "tenfold/proto/inspection.h"

#include "tenfold/proto/spec.h"

namespace tenfold::proto {
namespace {

void EncodeArrayType(const ArrayType& type, v1::ArrayType& out) {
  out.set_dtype(EncodeDType(type.dtype));
  out.set_stored_dtype(type.stored_dtype);
  out.mutable_shape()->Add(type.shape.begin(), type.shape.end());
  for (const std::string& dim : type.dims) out.add_dims(dim);
}

absl::StatusOr<ArrayType> DecodeArrayType(const v1::ArrayType& type) {
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(type.dtype(), "dtype"));
  const Dims shape = DecodeDims(type.shape());
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, "shape"));
  return ArrayType{dtype, type.stored_dtype(), shape, {type.dims().begin(), type.dims().end()}};
}

absl::Status ContradictoryRow(const std::string& name) {
  return absl::DataLossError("the reply's row for " + Quoted(name) + " contradicts itself");
}

absl::StatusOr<ArrayStats> DecodeRow(const v1::ArrayStats& given) {
  ArrayStats row{.name = given.name(),
                 .finding = static_cast<ArrayStats::Finding>(given.finding()),
                 .error = given.error(),
                 .rank = given.rank(),
                 .nan = given.nan(),
                 .missing = given.missing()};
  if (given.has_type()) {
    TENFOLD_ASSIGN_OR_RETURN(row.type, DecodeArrayType(given.type()));
  }
  if (given.has_inf()) row.infinite = given.inf();
  if (given.has_zero()) row.zero = given.zero();
  if (const auto& found = given.figures(); given.has_figures()) {
    ArrayStats::Figures figures{.deviation = found.std()};
    TENFOLD_ASSIGN_OR_RETURN(figures.min, DecodeScalar(found.min(), "min"));
    TENFOLD_ASSIGN_OR_RETURN(figures.max, DecodeScalar(found.max(), "max"));
    TENFOLD_ASSIGN_OR_RETURN(figures.mean, DecodeScalar(found.mean(), "mean"));
    if (found.has_peak()) figures.peak = found.peak();
    if (found.has_outlier()) figures.outlier = found.outlier();
    row.figures = figures;
  }
  if (const auto& bins = given.histogram(); given.has_histogram()) {
    if (bins.counts().empty() || bins.edges_size() != bins.counts_size() + 1) {
      return ContradictoryRow(row.name);
    }
    row.histogram = ArrayStats::Histogram{{bins.edges().begin(), bins.edges().end()},
                                          {bins.counts().begin(), bins.counts().end()},
                                          bins.wide_first(),
                                          bins.wide_last()};
  }
  if (!v1::ArrayStats::Finding_IsValid(given.finding()) || (row.was_read() && !row.type)) {
    return ContradictoryRow(row.name);
  }
  return row;
}

absl::StatusOr<ArrayDiff> DecodeRow(const v1::ArrayDiff& given) {
  ArrayDiff row{.name = given.name(),
                .name_a = given.name_a(),
                .name_b = given.name_b(),
                .verdict = static_cast<ArrayDiff::Verdict>(given.verdict()),
                .error = given.error(),
                .differing = given.differing()};
  if (given.has_a()) {
    TENFOLD_ASSIGN_OR_RETURN(row.a, DecodeArrayType(given.a()));
  }
  if (given.has_b()) {
    TENFOLD_ASSIGN_OR_RETURN(row.b, DecodeArrayType(given.b()));
  }
  if (const auto& found = given.figures(); given.has_figures()) {
    TENFOLD_ASSIGN_OR_RETURN(const Scalar largest, DecodeScalar(found.largest(), "largest"));
    row.figures = ArrayDiff::Figures{largest, DecodeDims(found.at()), found.rmse(),
                                     found.relative(), found.cosine()};
  }
  if (given.verdict() == v1::ArrayDiff::VERDICT_UNSPECIFIED ||
      !v1::ArrayDiff::Verdict_IsValid(given.verdict()) ||
      (row.verdict <= ArrayDiff::Verdict::kShape && !(row.a && row.b))) {
    return ContradictoryRow(row.name);
  }
  return row;
}

template <typename Reply, typename Report>
absl::Status AddRows(const Reply& reply, Report& report) {
  for (const auto& row : reply.arrays()) {
    TENFOLD_ASSIGN_OR_RETURN(report.arrays.emplace_back(), DecodeRow(row));
  }
  for (const auto& object : reply.skipped())
    report.skipped.push_back({object.name(), object.type()});
  return absl::OkStatus();
}

}  // namespace

void Encode(const StatsOptions& options, v1::SummarizeRequest& out) {
  for (const std::string& pattern : options.patterns) out.add_patterns(pattern);
  out.set_bins(options.bins);
  out.set_sort(options.sort);
  out.set_reverse(options.reverse);
}

void Encode(const DiffOptions& options, v1::CompareRequest& out) {
  for (const std::string& pattern : options.patterns) out.add_patterns(pattern);
  for (const auto& [pattern, replacement] : options.renames) {
    v1::CompareRequest::Rename& rename = *out.add_renames();
    rename.set_pattern(pattern);
    rename.set_replacement(replacement);
  }
  out.set_atol(options.tolerances.absolute);
  out.set_rtol(options.tolerances.relative);
  out.set_sort(options.sort);
  out.set_reverse(options.reverse);
}

StatsOptions DecodeOptions(const v1::SummarizeRequest& request) {
  return {.patterns = {request.patterns().begin(), request.patterns().end()},
          .bins = request.bins(),
          .sort = request.sort(),
          .reverse = request.reverse()};
}

DiffOptions DecodeOptions(const v1::CompareRequest& request) {
  DiffOptions options{.patterns = {request.patterns().begin(), request.patterns().end()},
                      .tolerances = {request.atol(), request.rtol()},
                      .sort = request.sort(),
                      .reverse = request.reverse()};
  for (const auto& rename : request.renames()) {
    options.renames.push_back({rename.pattern(), rename.replacement()});
  }
  return options;
}

void Encode(const ArrayStats& row, v1::ArrayStats& out) {
  out.set_name(row.name);
  if (row.type) EncodeArrayType(*row.type, *out.mutable_type());
  out.set_finding(static_cast<v1::ArrayStats::Finding>(row.finding));
  if (!row.error.empty()) out.set_error(row.error);
  out.set_rank(row.rank);
  out.set_nan(row.nan);
  if (row.infinite) out.set_inf(*row.infinite);
  if (row.zero) out.set_zero(*row.zero);
  out.set_missing(row.missing);
  if (const auto& found = row.figures) {
    v1::ArrayStats::Figures& figures = *out.mutable_figures();
    EncodeScalar(found->min, *figures.mutable_min());
    EncodeScalar(found->max, *figures.mutable_max());
    EncodeScalar(found->mean, *figures.mutable_mean());
    figures.set_std(found->deviation);
    if (found->peak) figures.set_peak(*found->peak);
    if (found->outlier) figures.set_outlier(*found->outlier);
  }
  if (const auto& bins = row.histogram) {
    v1::ArrayStats::Histogram& histogram = *out.mutable_histogram();
    histogram.mutable_edges()->Add(bins->edges.begin(), bins->edges.end());
    histogram.mutable_counts()->Add(bins->counts.begin(), bins->counts.end());
    histogram.set_wide_first(bins->wide_first);
    histogram.set_wide_last(bins->wide_last);
  }
}

void Encode(const ArrayDiff& row, v1::ArrayDiff& out) {
  out.set_name(row.name);
  if (!row.name_a.empty()) out.set_name_a(row.name_a);
  if (!row.name_b.empty()) out.set_name_b(row.name_b);
  if (row.a) EncodeArrayType(*row.a, *out.mutable_a());
  if (row.b) EncodeArrayType(*row.b, *out.mutable_b());
  out.set_verdict(static_cast<v1::ArrayDiff::Verdict>(row.verdict));
  if (!row.error.empty()) out.set_error(row.error);
  out.set_differing(row.differing);
  if (const auto& found = row.figures) {
    v1::ArrayDiff::Figures& figures = *out.mutable_figures();
    EncodeScalar(found->largest, *figures.mutable_largest());
    figures.mutable_at()->Add(found->at.begin(), found->at.end());
    figures.set_rmse(found->rmse);
    figures.set_relative(found->relative);
    figures.set_cosine(found->cosine);
  }
}

void Encode(const SkippedObject& object, v1::ListResponse::Skipped& out) {
  out.set_name(object.name);
  out.set_type(object.type);
}

void Encode(const StatsSummary& summary, v1::StatsSummary& out) {
  out.set_arrays(summary.arrays);
  out.set_elements(summary.elements);
  out.set_nonfinite(summary.nonfinite);
  out.set_outliers(summary.outliers);
  out.set_unread(summary.unread);
  out.set_damaged(summary.damaged);
  out.set_outlier_threshold(summary.outlier_threshold);
  for (const std::string& name : summary.suspects) out.add_suspects(name);
}

void Encode(const DiffSummary& summary, v1::DiffSummary& out) {
  out.set_arrays(summary.arrays);
  out.set_same(summary.same);
  out.set_close(summary.close);
  out.set_differs(summary.differs);
  out.set_shape(summary.shape);
  out.set_only_a(summary.only_a);
  out.set_only_b(summary.only_b);
  out.set_errors(summary.errors);
  out.set_elements(summary.elements);
  out.set_differing(summary.differing);
  out.set_worst(summary.worst);
  out.set_worst_relative(summary.worst_relative);
}

absl::Status AddReply(const v1::SummarizeResponse& reply, StatsReport& report) {
  if (const v1::StatsSummary& all = reply.summary(); reply.has_summary()) {
    report.summary = {.arrays = all.arrays(),
                      .elements = all.elements(),
                      .nonfinite = all.nonfinite(),
                      .outliers = all.outliers(),
                      .unread = all.unread(),
                      .damaged = all.damaged(),
                      .outlier_threshold = all.outlier_threshold(),
                      .suspects = {all.suspects().begin(), all.suspects().end()}};
  }
  return AddRows(reply, report);
}

absl::Status AddReply(const v1::CompareResponse& reply, DiffReport& report) {
  if (const v1::DiffSummary& all = reply.summary(); reply.has_summary()) {
    report.summary = {.arrays = all.arrays(),
                      .same = all.same(),
                      .close = all.close(),
                      .differs = all.differs(),
                      .shape = all.shape(),
                      .only_a = all.only_a(),
                      .only_b = all.only_b(),
                      .errors = all.errors(),
                      .elements = all.elements(),
                      .differing = all.differing(),
                      .worst = all.worst(),
                      .worst_relative = all.worst_relative()};
  }
  return AddRows(reply, report);
}

}  // namespace tenfold::proto
