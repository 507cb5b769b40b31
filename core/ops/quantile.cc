#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {

Recipe QuantileRecipe(const Plan&, const OutputPlan&) { std::abort(); }

}  // namespace tenfold::ops
