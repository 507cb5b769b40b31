#include "tenfold/core/plan/order.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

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

absl::Status CheckQuantiles(const Quantiles& quantiles, const Plan& plan) {
  TENFOLD_RETURN_IF_ERROR(CheckHowMany(std::ssize(quantiles.q), kMaxQuantiles, "spec.quantiles.q"));
  if (quantiles.method > QuantileMethod::kNormalUnbiased) {
    return InvalidField("spec.quantiles.method", "it is unknown");
  }
  if (plan.weights && quantiles.method != QuantileMethod::kLinear &&
      quantiles.method != QuantileMethod::kInvertedCdf) {
    return InvalidField("spec.quantiles.method",
                        "it has no weighted form; with weights give linear or inverted_cdf");
  }
  for (size_t index = 0; index < quantiles.q.size(); ++index) {
    if (quantiles.q[index] >= 0 && quantiles.q[index] <= 1) continue;
    return InvalidField(absl::StrFormat("spec.quantiles.q[%d]", index),
                        FormatScalar(quantiles.q[index]) + " is out of range; it runs from 0 to 1");
  }
  return absl::OkStatus();
}

absl::Status CheckBins(const Bins& bins) {
  if (bins.edge_dtype != DType::kFloat32 && bins.edge_dtype != DType::kFloat64) {
    return InvalidField("spec.bins", "the dtype of its edges is neither float32 nor float64");
  }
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
  if (bins.edges.size() < 2 || std::ssize(bins.edges) > kMaxBins + 1) {
    return InvalidField("spec.bins.edges", absl::StrFormat("%d are given; give 2 to %d",
                                                           bins.edges.size(), kMaxBins + 1));
  }
  for (size_t index = 1; index < bins.edges.size(); ++index) {
    if (bins.edges[index - 1] <= bins.edges[index]) continue;
    return InvalidField(absl::StrFormat("spec.bins.edges[%d]", index),
                        FormatScalar(bins.edges[index]) + " follows " +
                            FormatScalar(bins.edges[index - 1]) +
                            "; edges must not fall or be NaN");
  }
  return absl::OkStatus();
}

absl::Status CheckTop(const Top& top, const Plan& plan) {
  TENFOLD_RETURN_IF_ERROR(CheckHowMany(top.k, kMaxTop, "spec.top.k"));
  if (top.k <= plan.group_size || plan.missing || plan.group_count == 0) return absl::OkStatus();
  return InvalidField("spec.top.k", absl::StrFormat("%d are asked for, and a group has %d "
                                                    "elements; lower k, or turn on missing data",
                                                    top.k, plan.group_size));
}

// The steps of NumPy's linspace in T, so that each rounds as it does there.
template <typename T>
std::vector<double> EvenEdges(int64_t count, T low, T high) {
  if (low == high) {
    low -= T{0.5};
    high += T{0.5};
  }
  const T scale = std::isfinite(high - low) ? 1 : 2;
  const T step = (high / scale - low / scale) / static_cast<T>(count);
  std::vector<double> edges(count + 1, high);
  for (int64_t i = 0; i < count; ++i) edges[i] = (static_cast<T>(i) * step + low / scale) * scale;
  return edges;
}

absl::StatusOr<Bins> BinsFor(DType dtype, std::vector<double> edges) {
  const std::string range = FormatScalar(edges.front()) + " to " + FormatScalar(edges.back());
  Bins bins = {.edges = std::move(edges)};
  if (dtype == DType::kFloat32) {
    bins.edge_dtype = dtype;
    for (double& edge : bins.edges) edge = static_cast<float>(edge);
  }
  if (!std::isfinite(bins.edges.front()) || !std::isfinite(bins.edges.back())) {
    return InvalidField("spec.bins.range",
                        absl::StrFormat("%s is too wide for %s edges; narrow it, or give edges",
                                        range, NameOf(bins.edge_dtype)));
  }
  if (std::ranges::adjacent_find(bins.edges, std::greater_equal()) != bins.edges.end()) {
    return InvalidField("spec.bins.count",
                        absl::StrFormat("%d bins from %s are too narrow for %s to tell their edges "
                                        "apart; give fewer bins, a wider range, or edges",
                                        bins.edges.size() - 1, range, NameOf(bins.edge_dtype)));
  }
  return bins;
}

// The nearest double on the side of `direction`, for a long integer must stay inside its range.
double RoundToward(const Scalar& value, double direction) {
  const double rounded = ToDouble(value);
  const std::partial_ordering order = CompareReal(rounded, value);
  const bool is_inside = direction < 0 ? std::is_gt(order) : std::is_lt(order);
  return is_inside ? std::nextafter(rounded, direction) : rounded;
}

}  // namespace

absl::StatusOr<Bins> BinsOverData(int64_t count, DType dtype,
                                  const std::optional<std::pair<Scalar, Scalar>>& extremes) {
  if (!extremes) return BinsFor(dtype, EvenEdges(count, 0.0, 1.0));
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double low = RoundToward(extremes->first, -kInfinity);
  const double high = RoundToward(extremes->second, kInfinity);
  // NumPy works in the dtype of the range's ends, which here are elements.
  return BinsFor(dtype, dtype == DType::kFloat32
                            ? EvenEdges(count, static_cast<float>(low), static_cast<float>(high))
                            : EvenEdges(count, low, high));
}

absl::Status PlanOrderStatistics(const ReduceSpec& spec, Plan& plan) {
  TENFOLD_RETURN_IF_ERROR(
      CheckPresence(spec, Op::kQuantile, spec.quantiles.has_value(), "spec.quantiles"));
  TENFOLD_RETURN_IF_ERROR(CheckPresence(spec, Op::kHistogram, spec.bins.has_value(), "spec.bins"));
  TENFOLD_RETURN_IF_ERROR(CheckPresence(spec, Op::kTopk, spec.top.has_value(), "spec.top"));
  if (spec.quantiles) TENFOLD_RETURN_IF_ERROR(CheckQuantiles(*spec.quantiles, plan));
  if (spec.bins) TENFOLD_RETURN_IF_ERROR(CheckBins(*spec.bins));
  if (spec.top) TENFOLD_RETURN_IF_ERROR(CheckTop(*spec.top, plan));
  plan.quantiles = spec.quantiles;
  plan.bins = spec.bins;
  plan.top = spec.top;
  if (spec.bins && spec.bins->range) {
    const auto [low, high] = *spec.bins->range;
    const std::optional<DType> ends = spec.bins->range_dtype;
    const int64_t count = spec.bins->count;
    // NumPy spaces the edges in the dtype of the ends, and rounds them to that of ends and input.
    TENFOLD_ASSIGN_OR_RETURN(
        plan.bins, BinsFor(Promote(plan.dtype, ends.value_or(plan.dtype)),
                           ends == DType::kFloat32
                               ? EvenEdges(count, static_cast<float>(low), static_cast<float>(high))
                               : EvenEdges(count, low, high)));
  }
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
