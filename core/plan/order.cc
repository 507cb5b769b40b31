#include "tenfold/core/plan/order.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace tenfold {
namespace {

absl::Status CheckPresence(const ReduceSpec& spec, Op op, bool is_given, const char* field) {
  const bool is_needed = std::ranges::count(spec.ops, op) != 0;
  if (is_needed == is_given) return absl::OkStatus();
  return InvalidField(field,
                      is_given ? absl::StrFormat("it would be unused; only %s takes it", NameOf(op))
                               : absl::StrFormat("it is absent, and %s needs it", NameOf(op)));
}

absl::Status CheckHowMany(int64_t count, int64_t most, const char* field) {
  if (count >= 1 && count <= most) return absl::OkStatus();
  return InvalidField(field, absl::StrFormat("%d are asked for; give 1 to %d", count, most));
}

absl::Status CheckQuantiles(const Quantiles& quantiles) {
  TENFOLD_RETURN_IF_ERROR(CheckHowMany(std::ssize(quantiles.q), kMaxQuantiles, "spec.quantiles.q"));
  if (quantiles.method > QuantileMethod::kInvertedCdf) {
    return InvalidField("spec.quantiles.method", "it is unknown");
  }
  for (size_t index = 0; index < quantiles.q.size(); ++index) {
    if (quantiles.q[index] >= 0 && quantiles.q[index] <= 1) continue;
    return InvalidField(absl::StrFormat("spec.quantiles.q[%d]", index),
                        FormatScalar(quantiles.q[index]) + " is out of range; it runs from 0 to 1");
  }
  return absl::OkStatus();
}

absl::Status CheckBins(const Bins& bins) {
  if (bins.edges.empty()) {
    TENFOLD_RETURN_IF_ERROR(CheckHowMany(bins.count, kMaxBins, "spec.bins.count"));
    const auto [low, high] = bins.range.value_or(std::pair(0.0, 1.0));
    if (std::isfinite(low) && std::isfinite(high) && low <= high) return absl::OkStatus();
    return InvalidField("spec.bins.range", "it runs from " + FormatScalar(low) + " to " +
                                               FormatScalar(high) +
                                               "; give two finite numbers, the lower first");
  }
  if (bins.count != 0 || bins.range) {
    return InvalidField("spec.bins.edges",
                        "a count or a range is given too; give one or the other");
  }
  TENFOLD_RETURN_IF_ERROR(CheckHowMany(std::ssize(bins.edges) - 1, kMaxBins, "spec.bins.edges"));
  for (size_t index = 1; index < bins.edges.size(); ++index) {
    if (bins.edges[index - 1] <= bins.edges[index]) continue;
    return InvalidField(absl::StrFormat("spec.bins.edges[%d]", index),
                        FormatScalar(bins.edges[index]) + " follows " +
                            FormatScalar(bins.edges[index - 1]) + "; edges must rise");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status PlanOrderStatistics(const ReduceSpec& spec, Plan& plan) {
  TENFOLD_RETURN_IF_ERROR(
      CheckPresence(spec, Op::kQuantile, spec.quantiles.has_value(), "spec.quantiles"));
  TENFOLD_RETURN_IF_ERROR(CheckPresence(spec, Op::kHistogram, spec.bins.has_value(), "spec.bins"));
  TENFOLD_RETURN_IF_ERROR(CheckPresence(spec, Op::kTopk, spec.top.has_value(), "spec.top"));
  if (spec.quantiles) TENFOLD_RETURN_IF_ERROR(CheckQuantiles(*spec.quantiles));
  if (spec.bins) TENFOLD_RETURN_IF_ERROR(CheckBins(*spec.bins));
  if (spec.top) TENFOLD_RETURN_IF_ERROR(CheckHowMany(spec.top->k, kMaxTop, "spec.top.k"));
  plan.quantiles = spec.quantiles;
  plan.bins = spec.bins;
  plan.top = spec.top;
  return absl::OkStatus();
}

void ShapeOrderStatistic(const Plan& plan, OutputPlan& output) {
  if (output.op == Op::kQuantile && (plan.quantiles->as_list || plan.quantiles->q.size() > 1)) {
    output.axis = OutputPlan::Axis::kFirst;
    output.width = std::ssize(plan.quantiles->q);
  } else if (output.op == Op::kHistogram) {
    output.axis = OutputPlan::Axis::kLast;
    output.width = plan.bins->edges.empty() ? plan.bins->count : std::ssize(plan.bins->edges) - 1;
  } else if (output.op == Op::kTopk) {
    output = {output.op, output.dtype, true, OutputPlan::Axis::kLast, plan.top->k};
  }
}

}  // namespace tenfold
