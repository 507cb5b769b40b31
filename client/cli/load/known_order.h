// The known answers of quantiles, histograms and top values, by sorting and counting. Thread-safe.
#pragma once

#include <span>

#include "tenfold/core/plan/plan.h"
#include "tenfold/core/plan/result.h"

namespace tenfold::cli {

bool IsOrderStatistic(Op op);

// Gives the spec's order statistics their parameters, for which SetOrderStatistic is exact.
void ChooseOrderParameters(ReduceSpec& spec);

// Fills in the part of `output` that belongs to group number `group`, which has these elements.
void SetOrderStatistic(const Plan& plan, int64_t group, std::span<const double> elements,
                       Output& output);

}  // namespace tenfold::cli
