// The known answers of the ops that depend on order, by sorting and counting. Thread-safe.
#pragma once

#include <span>

#include "tenfold/core/plan/plan.h"
#include "tenfold/core/plan/result.h"

namespace tenfold::cli {

inline double WeightAt(const Plan& plan, int64_t position) {
  return plan.weights ? static_cast<double>(1 + position % 3) : 1;
}

bool IsOrderStatistic(Op op);

// Gives the spec's order statistics their parameters, for which SetOrderStatistic is exact.
void ChooseOrderParameters(ReduceSpec& spec);

// Fills in the part of `output` that belongs to group number `group`, which has these elements
// from position `first` on.
void SetOrderStatistic(const Plan& plan, int64_t group, int64_t first,
                       std::span<const double> elements, Output& output);

}  // namespace tenfold::cli
