// The ops that follow from exact sums of products: var, std, l2, sum_square and rms; dot, cov, corr
// and cosine of a pair; and weighted sums and means.

#include "tenfold/core/aggregate/product_sums.h"
#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/ops/moments_derivative.h"
#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {
namespace {

using enum ProductSums::Sum;

// Whether an op of one input needs no more than the integer states, which are quicker.
bool IsPlainInteger(Op op, const Plan& plan) {
  return IsInteger(plan.dtype) && !plan.weights && !HasTrait(op, kPair);
}

// The flags of the sums that `op` reads.
unsigned SumsFor(Op op, const Plan& plan) {
  const auto of = [](auto... sums) { return ((1U << sums) | ...); };
  const unsigned weight = plan.weights ? of(kOne) : 0;
  const unsigned elements = IsComplex(plan.dtype) ? of(kX, kI) : of(kX);
  const unsigned squares = IsComplex(plan.dtype) ? of(kXX, kII) : of(kXX);
  if (IsPlainInteger(op, plan)) return 0;
  switch (op) {
    case Op::kSum:
      return plan.weights ? elements : 0;
    case Op::kMean:
      return plan.weights ? weight | elements : 0;
    case Op::kL2:
    case Op::kSumSquare:
    case Op::kRms:
      return weight | squares;
    case Op::kVar:
    case Op::kStd:
      return weight | elements | squares;
    case Op::kDot:
      return of(kXY);
    case Op::kCosine:
      return of(kXX, kYY, kXY);
    case Op::kCov:
      return weight | of(kX, kY, kXY);
    case Op::kCorr:
      return weight | of(kX, kY, kXX, kYY, kXY);
    default:
      return 0;
  }
}

void FinishMoments(const Finished& groups, Writer& out) {
  const auto& state = groups.state<ProductSums>();
  Sums sums = {.weight = state.totals(kOne),
               .x = {state.totals(kX), state.totals(kI)},
               .xx = {state.totals(kXX), state.totals(kII)},
               .y = state.totals(kY),
               .yy = state.totals(kYY),
               .xy = state.totals(kXY)};
  PutStatistic(groups.op, sums, groups, out);
  if (!IsComplex(groups.plan.dtype) || (groups.op != Op::kSum && groups.op != Op::kMean)) return;
  sums.x = {state.totals(kI)};
  out.SetPart(Part::kImag);
  PutStatistic(groups.op, sums, groups, out);
}

}  // namespace

Recipe MomentsRecipe(const Plan& plan, const OutputPlan& output) {
  if (IsPlainInteger(output.op, plan)) return IntegerSumRecipe(plan, output);
  StateSpec spec = {
      .make = MakeState<ProductSums>, .dtype = WorkingDType(plan.dtype), .rereads = true};
  for (const OutputPlan& any : plan.outputs) spec.flags |= SumsFor(any.op, plan);
  const auto is_narrow = [](DType dtype) { return SizeOf(dtype) <= 2 || dtype == DType::kFloat32; };
  const bool all_narrow = is_narrow(spec.dtype) && is_narrow(plan.second.value_or(spec.dtype));
  spec.working_size = all_narrow && !plan.weights ? 4 : 8;
  return {{spec}, FinishMoments, MomentsDerivativeRule(output.op)};
}

}  // namespace tenfold::ops
