#include "tenfold/core/engine/derivative_terms.h"

#include <algorithm>
#include <cmath>

namespace tenfold::engine {
namespace {

using ops::Expression;

// Of a term below this, a rule may have lost digits to underflow.
constexpr double kTiny = 0x1p-1020;
constexpr double kHugeWeight = 0x1p128;
// A sum above this does not show the underflows of 2^53 terms, unless their weights are huge.
constexpr double kAmpleSum = 0x1p-800;

auto RuleOf(const Plan& plan) { return ops::RecipeFor(plan, plan.outputs[0]).derivative.weigh; }

// Whether each slope is 0, or in magnitude one over a count.
bool SharesItsSeed(Op op) {
  const OpFamily family = FamilyOf(op);
  return family == OpFamily::kExtreme || family == OpFamily::kExtremeWithIndex ||
         op == Op::kAbsMax || op == Op::kL1;
}

Expression Magnitude(const Expression& a) { return Select(Less(a, 0), 0 - a, a); }
Expression Least(const Expression& a, const Expression& b) { return Select(Less(a, b), a, b); }
Expression IsTiny(const Expression& a) { return Less(Magnitude(a), kTiny); }
Expression Mantissa(const Expression& a) { return Scale(a, 0 - Exponent(a)); }

// Leaves out NaN.
absl::StatusOr<double> GreatestMagnitude(const Array& array, const Context& context) {
  const ReduceSpec spec{.ops = {Op::kAbsMax}, .missing = MissingSpec{.nan = true, .min_count = 0}};
  Context quiet = context;
  quiet.on_progress = nullptr;
  TENFOLD_ASSIGN_OR_RETURN(const Result result, Reduce(spec, {array}, quiet));
  return result.outputs[0].values.DoubleAt(0);
}

// Whether any is not finite or, in float64, not ample.
absl::StatusOr<bool> AnyIsDoubtful(const Result& sums, const Context& context) {
  const Tensor& values = sums.outputs[0].values;
  if (values.dtype() == DType::kFloat64) {
    const auto marks = sums.missing ? sums.missing->bytes() : std::span<const std::byte>();
    for (size_t group = 0; const double sum : values.values<double>()) {
      const bool is_marked = !marks.empty() && marks[group++] != std::byte{0};
      if (!is_marked && !(std::abs(sum) > kAmpleSum && std::isfinite(sum))) return true;
    }
    return false;
  }
  const Input unmarked{values.view(),
                       sums.missing ? std::optional<Array>(sums.missing->view()) : std::nullopt};
  ReduceSpec spec{.ops = {Op::kAbsMax}};
  if (sums.missing) spec.missing = MissingSpec{.min_count = 0};
  TENFOLD_ASSIGN_OR_RETURN(const Result greatest, Reduce(spec, unmarked, {context.pool}));
  return !std::isfinite(greatest.outputs[0].values.DoubleAt(0));
}

}  // namespace

absl::StatusOr<Terms> Terms::Of(InputPoint& point, const Expression& seed) {
  const auto rule = RuleOf(point.plan());
  if (rule == nullptr) return Terms(point, 0, 0);
  TENFOLD_ASSIGN_OR_RETURN(const Expression unweighted, rule(point, seed));
  return Terms(point, seed, unweighted);
}

Expression Terms::Plain() const {
  const std::optional<Expression>& weights = point_.weights();
  const std::optional<Expression>& scale = point_.weight_scale();
  return weights ? Weigh(scale ? *weights * *scale : *weights, unweighted_) : unweighted_;
}

absl::StatusOr<bool> Terms::HasHugeWeights() const {
  if (!point_.weights() || point_.plan().weights != DType::kFloat64) return false;
  const Array weights(point_.weights()->As(DType::kFloat64, point_.plan().shape));
  TENFOLD_ASSIGN_OR_RETURN(const double greatest, GreatestMagnitude(weights, point_.context()));
  return greatest > kHugeWeight;
}

absl::StatusOr<bool> Terms::RangeShowsInSums(const Result& sums) const {
  if (RuleOf(point_.plan()) == nullptr) return false;
  TENFOLD_ASSIGN_OR_RETURN(const bool has_huge_weights, HasHugeWeights());
  if (has_huge_weights) return true;
  TENFOLD_ASSIGN_OR_RETURN(const bool has_doubts, AnyIsDoubtful(sums, point_.context()));
  if (!has_doubts) return false;

  // Most such sums come of NaN, or of seeds that are 0. One more pass tells.
  const Expression plain = Plain();
  const Expression is_tiny = SharesItsSeed(point_.op()) ? Less(Magnitude(seed_), kAmpleSum)
                                                        : IsTiny(plain) + IsTiny(unweighted_);
  const Expression may_underflow = Select(seed_, is_tiny, 0);
  TENFOLD_ASSIGN_OR_RETURN(
      const auto worst,
      point_.Reduce({Op::kMax}, Select(IsInfinite(plain), HUGE_VAL, may_underflow)));
  const Tensor& values = sums.outputs[0].values;
  for (int64_t group = 0; const double fault : worst[0].values.values<double>()) {
    if (std::isinf(fault) || (fault > 0 && std::abs(values.DoubleAt(group)) <= kAmpleSum))
      return true;
    ++group;
  }
  return false;
}

// Without weights, a term that leaves the range is a result that does.
absl::StatusOr<bool> Terms::RangeShowsIn(const Tensor& terms) const {
  if (!point_.weights()) return false;
  TENFOLD_ASSIGN_OR_RETURN(const double greatest,
                           GreatestMagnitude(terms.view(), point_.context()));
  return std::isinf(greatest) ? true : HasHugeWeights();
}

// A rule is linear in its seed, so a seed that is scaled brings the term back into range.
absl::StatusOr<Terms::Factors> Terms::Wide() const {
  const Expression seed_exponent = Exponent(seed_);
  const Expression shift =
      Select(IsInfinite(unweighted_), Least(-1020 - seed_exponent, 0),
             Select(IsTiny(unweighted_), Least(1022 - seed_exponent, 1100), 0));
  TENFOLD_ASSIGN_OR_RETURN(const Expression shifted,
                           RuleOf(point_.plan())(point_, Scale(seed_, shift)));
  Expression mantissa = Mantissa(shifted);
  Expression exponent = Exponent(shifted) - shift;
  if (const std::optional<Expression>& weights = point_.weights()) {
    mantissa = Weigh(Mantissa(*weights), mantissa);
    exponent = exponent + Exponent(*weights);
    if (point_.weight_scale()) exponent = exponent + Exponent(*point_.weight_scale());
  }
  const Expression part = Select(Less(exponent, -1022), -1022, Least(exponent, 1023));
  return Factors{Scale(mantissa, exponent - part), Scale(1, part)};
}

}  // namespace tenfold::engine
