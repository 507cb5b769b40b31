// The short cut for a batch that holds whole groups: sums that are not exact, but are shown to give
// the same rounded results as the exact ones would. What it learns from earlier batches affects its
// speed, never a result.
#pragma once

#include "tenfold/core/aggregate/state.h"
#include "tenfold/core/simd/rough_sums.h"

namespace tenfold::ops {

// Whether the short cut exists for these sums, which have a bit each.
bool HasQuickSums(const Plan& plan, unsigned sums);

// The sums that `spec.flags` has a bit for, in the workspace; or nothing if they do not settle
// every output of `spec.plan` that follows from them.
std::optional<simd::RoughSums> QuickSums(const StateSpec& spec, Batch& batch);

}  // namespace tenfold::ops
