#include "tenfold/core/aggregate/recipe.h"

namespace tenfold::ops {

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
