// The part of MakePlan that concerns quantiles, histograms and top-k.
#pragma once

#include "tenfold/core/plan/plan.h"

namespace tenfold {

inline constexpr int64_t kMaxQuantiles = 4096;
inline constexpr int64_t kMaxBins = int64_t{1} << 20;
inline constexpr int64_t kMaxTop = int64_t{1} << 20;

// Checks the spec's parameters for these ops, and copies them to the plan, whose axes and missing
// data are settled.
absl::Status PlanOrderStatistics(const ReduceSpec& spec, Plan& plan);

// Gives the output the axis that its op adds, if any.
void ShapeOrderStatistic(const Plan& plan, OutputPlan& output);

}  // namespace tenfold
