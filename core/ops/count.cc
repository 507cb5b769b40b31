#include "tenfold/core/ops/count.h"

#include "tenfold/core/ops/recipe.h"

namespace tenfold::ops {

void Counts::Update(Batch& batch, bool restart) {
  const int64_t* present = batch.Counts();
  const int64_t groups = batch.groups();
  const int64_t depth = batch.depth();
  for (int64_t group = 0; group < groups; ++group) {
    counts_[group] = (restart ? 0 : counts_[group]) + (present != nullptr ? present[group] : depth);
  }
}

// The engine adds Counts itself, wherever groups can differ in size.
Recipe CountRecipe(const Plan& /*plan*/, const OutputPlan& /*output*/) {
  return {{}, [](const Finished& groups, Writer& out) {
            out.PutEachInteger([&](int64_t i) { return groups.SizeOfGroup(i); });
          }};
}

}  // namespace tenfold::ops
