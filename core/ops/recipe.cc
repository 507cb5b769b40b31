#include "tenfold/core/ops/recipe.h"

#include <algorithm>

namespace tenfold::ops {
namespace {

using RecipeMaker = Recipe (*)(const Plan&, const OutputPlan&);

struct OpRow {
  Op op;
  RecipeMaker integer;
  RecipeMaker real;
  RecipeMaker complex;
  DerivativeRule derivative;
};

// Null where plans refuse the op.
constexpr OpRow kOps[] = {
    {Op::kSum, IntegerSumRecipe, FloatSumRecipe, FloatSumRecipe, {FloatSumDerivative, 0}},
    {Op::kMean, IntegerSumRecipe, FloatSumRecipe, FloatSumRecipe, {FloatSumDerivative, 0}},
    {Op::kL1, IntegerSumRecipe, FloatSumRecipe, ComplexArithmeticRecipe, {FloatSumDerivative, 0}},
    {Op::kLogSum, IntegerSumRecipe, FloatSumRecipe, nullptr, {FloatSumDerivative, 2}},
    {Op::kVar, IntegerSumRecipe, MomentsRecipe, MomentsRecipe, {MomentsDerivative, 4}},
    {Op::kStd, IntegerSumRecipe, MomentsRecipe, MomentsRecipe, {MomentsDerivative, 4}},
    {Op::kL2, IntegerSumRecipe, MomentsRecipe, MomentsRecipe, {MomentsDerivative, 2}},
    {Op::kSumSquare, IntegerSumRecipe, MomentsRecipe, MomentsRecipe, {MomentsDerivative, 0}},
    {Op::kProd, ProductRecipe, ProductRecipe, ComplexArithmeticRecipe, {ProductDerivative, 5}},
    {Op::kMin, ExtremesRecipe, ExtremesRecipe, ComplexExtremesRecipe, {ExtremesDerivative, 3}},
    {Op::kMax, ExtremesRecipe, ExtremesRecipe, ComplexExtremesRecipe, {ExtremesDerivative, 3}},
    {Op::kAny, ExtremesRecipe, ExtremesRecipe, ExtremesRecipe},
    {Op::kAll, ExtremesRecipe, ExtremesRecipe, ExtremesRecipe},
    {Op::kArgmin, ArgExtremesRecipe, ArgExtremesRecipe, ComplexExtremesRecipe},
    {Op::kArgmax, ArgExtremesRecipe, ArgExtremesRecipe, ComplexExtremesRecipe},
    {Op::kMinWithIndex,
     ArgExtremesRecipe,
     ArgExtremesRecipe,
     ComplexExtremesRecipe,
     {ArgExtremesDerivative, 2}},
    {Op::kMaxWithIndex,
     ArgExtremesRecipe,
     ArgExtremesRecipe,
     ComplexExtremesRecipe,
     {ArgExtremesDerivative, 2}},
    {Op::kLogsumexp, LogsumexpRecipe, LogsumexpRecipe, nullptr, {LogsumexpDerivative, 2}},
    {Op::kCount, CountRecipe, CountRecipe, CountRecipe},
};

}  // namespace

Recipe RecipeFor(const Plan& plan, const OutputPlan& output) {
  const OpRow& row = *std::ranges::find(kOps, output.op, &OpRow::op);
  if (IsComplex(plan.dtype)) return row.complex(plan, output);
  return (IsFloat(plan.dtype) ? row.real : row.integer)(plan, output);
}

DerivativeRule DerivativeRuleFor(Op op) {
  return std::ranges::find(kOps, op, &OpRow::op)->derivative;
}

std::vector<StateSpec> ForEachPart(const Plan& plan, StateSpec spec) {
  std::vector<StateSpec> specs = {spec};
  spec.part = Part::kImag;
  if (IsComplex(plan.dtype)) specs.push_back(spec);
  return specs;
}

bool IsNarrow(const Plan& plan, const OutputPlan& output) {
  const auto is_narrow = [](DType dtype) { return IsFloat(dtype) && SizeOf(dtype) <= 4; };
  return is_narrow(RealPartOf(plan.dtype)) && is_narrow(RealPartOf(output.dtype));
}

}  // namespace tenfold::ops
