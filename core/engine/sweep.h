// The one pass over a block's memory, which every reduction is made of.
#pragma once

#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/engine/tiling.h"

namespace tenfold::engine {

// Takes the states of some groups over the whole block. Group i of `states` belongs at
// places.At(groups.first + i) of the result. It is called from many threads, once for each group.
using Sink =
    absl::FunctionRef<absl::Status(const StateSet& states, const Walk& places, Range groups)>;

absl::Status CheckView(const TensorView& view, std::string_view field);

// Checks the layouts and the mask, and broadcasts the mask to the values' shape.
absl::StatusOr<Input> CheckInput(const Plan& plan, Input input);

// Checks the block's layouts, and reduces it. It starts at `origin` of the plan's tensor.
absl::Status Sweep(const Program& program, const Input& block, const Dims& origin,
                   const Context& context, Sink sink);

// An upper bound on what Sweep allocates.
int64_t SweepBytes(const Program& program, int threads);

}  // namespace tenfold::engine
