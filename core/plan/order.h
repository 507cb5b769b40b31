// The part of MakePlan that concerns quantiles, histograms and top-k.
#pragma once

#include "tenfold/core/plan/plan.h"

namespace tenfold {

inline constexpr int64_t kMaxQuantiles = 4096;
inline constexpr int64_t kMaxBins = int64_t{1} << 20;
inline constexpr int64_t kMaxTop = int64_t{1} << 20;

// Checks the spec's parameters for these ops, and copies them to the plan, whose axes and missing
// data are settled. A count of bins with a range becomes edges; one without is left for Bind.
absl::Status PlanOrderStatistics(const ReduceSpec& spec, Plan& plan);

// `count` equal bins over data of `dtype` whose least and greatest finite elements are `extremes`,
// if it has any. Precondition: a plan has accepted `count`.
absl::StatusOr<Bins> BinsOverData(int64_t count, DType dtype,
                                  const std::optional<std::pair<Scalar, Scalar>>& extremes);

// Gives the output the axis that its op adds, if any.
void ShapeOrderStatistic(const Plan& plan, OutputPlan& output);

}  // namespace tenfold
