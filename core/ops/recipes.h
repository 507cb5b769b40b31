// From an op to its recipe, by way of core/plan/op_table.inc.
#pragma once

#include "tenfold/core/aggregate/recipe.h"

namespace tenfold::ops {

Recipe RecipeFor(const Plan& plan, const OutputPlan& output);

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TENFOLD_OP(enumerator, name, family, traits, recipe) \
  Recipe recipe(const Plan&, const OutputPlan&);
#include "tenfold/core/plan/op_table.inc"
#undef TENFOLD_OP

// Those that serve several of the above, for some dtypes. Each is in the file of its name.
Recipe IntegerSumRecipe(const Plan& plan, const OutputPlan& output);
Recipe ComplexArithmeticRecipe(const Plan& plan, const OutputPlan& output);
Recipe ComplexExtremesRecipe(const Plan& plan, const OutputPlan& output);

}  // namespace tenfold::ops
