// The ops that follow from exact sums of products: var, std, l2, sum_square, rms, skew and
// kurtosis; dot, cov, corr, cosine and slope of a pair; and weighted sums and means.

#include "tenfold/core/aggregate/factors.h"
#include "tenfold/core/aggregate/product_sums.h"
#include "tenfold/core/aggregate/quick_sums.h"
#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/ops/moments_derivative.h"
#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {
namespace {

// Whether an op of one input needs no more than the integer states, which are quicker.
bool IsPlainInteger(Op op, const Plan& plan) {
  return IsInteger(plan.dtype) && !plan.weights && !HasTrait(op, kPair) && op != Op::kSkew &&
         op != Op::kKurtosis;
}

// The flags of the sums that `op` reads.
unsigned SumsFor(Op op, const Plan& plan) {
  const std::optional<simd::Formula> formula = FormulaOf(op, plan);
  if (!formula || IsPlainInteger(op, plan) || (formula->sum == simd::kX && !plan.weights)) return 0;
  unsigned sums = SumsReadBy(*formula);
  if (formula->sum == simd::kX && IsComplex(plan.dtype)) sums |= 1U << simd::kI;
  return plan.weights ? sums : sums & ~(1U << simd::kOne);
}

void FinishMoments(const Finished& groups, Writer& out) {
  const auto& totals = groups.state<ProductSums>().totals();
  Sums sums;
  std::ranges::transform(totals, sums.begin(), [](const auto& sum) { return sum.get(); });
  simd::Formula formula = FormulaOf(groups.op, groups.plan).value();
  PutStatistic(formula, sums, groups, out);
  if (formula.sum != simd::kX || !IsComplex(groups.plan.dtype)) return;
  formula.sum = simd::kI;
  out.SetPart(Part::kImag);
  PutStatistic(formula, sums, groups, out);
}

}  // namespace

Recipe MomentsRecipe(const Plan& plan, const OutputPlan& output) {
  if (IsPlainInteger(output.op, plan)) return IntegerSumRecipe(plan, output);
  StateSpec spec = {
      .make = MakeState<ProductSums>, .dtype = WorkingDType(plan.dtype), .rereads = true};
  for (const OutputPlan& any : plan.outputs) spec.flags |= SumsFor(any.op, plan);
  const bool is_quick = HasQuickSums(plan, spec.flags);
  const bool all_narrow = FitsFloat32(spec.dtype) && FitsFloat32(plan.second.value_or(spec.dtype));
  const bool stages_products = (plan.weights && !is_quick) || spec.flags >= 1U << simd::kXXX;
  spec.working_size = all_narrow && !stages_products ? 4 : 8;
  // Rows often share their weights, which a tile then adds up once.
  spec.suits_whole_rows = is_quick || plan.weights;
  return {{spec}, FinishMoments, MomentsDerivativeRule(output.op)};
}

}  // namespace tenfold::ops
