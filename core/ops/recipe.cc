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
};

// Null where plans refuse the op.
constexpr OpRow kOps[] = {
    {Op::kSum, IntegerSumRecipe, FloatSumRecipe, FloatSumRecipe},
    {Op::kMean, IntegerSumRecipe, FloatSumRecipe, FloatSumRecipe},
    {Op::kL1, IntegerSumRecipe, FloatSumRecipe, ComplexArithmeticRecipe},
    {Op::kLogSum, IntegerSumRecipe, FloatSumRecipe, nullptr},
    {Op::kVar, IntegerSumRecipe, MomentsRecipe, MomentsRecipe},
    {Op::kStd, IntegerSumRecipe, MomentsRecipe, MomentsRecipe},
    {Op::kL2, IntegerSumRecipe, MomentsRecipe, MomentsRecipe},
    {Op::kSumSquare, IntegerSumRecipe, MomentsRecipe, MomentsRecipe},
    {Op::kProd, ProductRecipe, ProductRecipe, ComplexArithmeticRecipe},
    {Op::kMin, ExtremesRecipe, ExtremesRecipe, ComplexExtremesRecipe},
    {Op::kMax, ExtremesRecipe, ExtremesRecipe, ComplexExtremesRecipe},
    {Op::kAny, ExtremesRecipe, ExtremesRecipe, ExtremesRecipe},
    {Op::kAll, ExtremesRecipe, ExtremesRecipe, ExtremesRecipe},
    {Op::kArgmin, ArgExtremesRecipe, ArgExtremesRecipe, ComplexExtremesRecipe},
    {Op::kArgmax, ArgExtremesRecipe, ArgExtremesRecipe, ComplexExtremesRecipe},
    {Op::kMinWithIndex, ArgExtremesRecipe, ArgExtremesRecipe, ComplexExtremesRecipe},
    {Op::kMaxWithIndex, ArgExtremesRecipe, ArgExtremesRecipe, ComplexExtremesRecipe},
    {Op::kLogsumexp, LogsumexpRecipe, LogsumexpRecipe, nullptr},
    {Op::kCount, CountRecipe, CountRecipe, CountRecipe},
};

}  // namespace

Recipe RecipeFor(const Plan& plan, const OutputPlan& output) {
  const OpRow& row = *std::ranges::find(kOps, output.op, &OpRow::op);
  if (IsComplex(plan.dtype)) return row.complex(plan, output);
  return (IsFloat(plan.dtype) ? row.real : row.integer)(plan, output);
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
