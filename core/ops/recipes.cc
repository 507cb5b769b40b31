#include "tenfold/core/ops/recipes.h"

#include <array>

namespace tenfold::ops {

Recipe RecipeFor(const Plan& plan, const OutputPlan& output) {
  static constexpr std::array kRecipes = {
#define TENFOLD_OP(enumerator, name, family, traits, recipe) recipe,
#include "tenfold/core/plan/op_table.inc"
#undef TENFOLD_OP
  };
  return kRecipes[static_cast<size_t>(output.op) - 1](plan, output);
}

}  // namespace tenfold::ops
