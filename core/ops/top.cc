#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {

Recipe TopRecipe(const Plan&, const OutputPlan&) { std::abort(); }

}  // namespace tenfold::ops
