#include "tenfold/core/engine/reduce.h"

#include "tenfold/core/engine/finisher.h"
#include "tenfold/core/engine/sweep.h"

namespace tenfold {

// The block is the whole tensor, so groups are finished while their states are still in the cache.
absl::StatusOr<Result> Reduce(const Plan& plan, const Input& input, const Context& context) {
  const engine::Program program(plan, /*sweeps_all=*/true);
  engine::Finisher finisher(program);
  TENFOLD_RETURN_IF_ERROR(
      engine::Sweep(program, input, Dims(plan.shape.size(), 0), context,
                    [&](const engine::StateSet& states, const Walk& places, Range groups) {
                      return finisher.Write(states, 0, places, groups);
                    }));
  return std::move(finisher).Take();
}

absl::StatusOr<Result> Reduce(const ReduceSpec& spec, const Input& input, const Context& context) {
  ReduceSpec effective = spec;
  if (input.mask && !effective.missing) effective.missing.emplace();
  const Layout& layout = input.values.layout;
  TENFOLD_ASSIGN_OR_RETURN(const Plan plan, MakePlan(effective, layout.dtype, layout.shape));
  return Reduce(plan, input, context);
}

int64_t WorkingBytes(const Plan& plan, int threads) {
  return engine::SweepBytes(engine::Program(plan), threads);
}

}  // namespace tenfold
