// count.
#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {

// The engine adds Counts itself, wherever groups can differ in size.
Recipe CountRecipe(const Plan& /*plan*/, const OutputPlan& /*output*/) {
  return {{}, [](const Finished& groups, Writer& out) {
            out.PutEachInteger([&](int64_t i) { return groups.SizeOfGroup(i); });
          }};
}

}  // namespace tenfold::ops
