#include "tenfold/core/ops/count.h"

#include "tenfold/core/ops/recipe.h"

namespace tenfold::ops {
namespace {

TENFOLD_VECTORIZED void AddCounts(const int64_t* present, int64_t depth, int64_t groups,
                                  bool restart, int64_t* __restrict counts) {
  for (int64_t group = 0; group < groups; ++group) {
    counts[group] = (restart ? 0 : counts[group]) + (present != nullptr ? present[group] : depth);
  }
}

}  // namespace

void Counts::Update(Batch& batch, bool restart) {
  AddCounts(batch.Counts(), batch.depth(), batch.groups(), restart, counts_);
}

// The engine adds Counts itself, wherever groups can differ in size.
Recipe CountRecipe(const Plan& /*plan*/, const OutputPlan& /*output*/) {
  return {{}, [](const Finished& groups, Writer& out) {
            out.PutEachInteger([&](int64_t i) { return groups.SizeOfGroup(i); });
          }};
}

}  // namespace tenfold::ops
