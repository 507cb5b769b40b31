// The statistics of one array.
#pragma once

#include <memory>

#include "tenfold/core/inspect/inspection.h"

namespace tenfold::inspect {

// Fills in the row's figures and counts from one pass, and its histogram from a second. The array
// is real, and the row outlives the examination.
std::unique_ptr<Examination> ExamineArray(const Array& array, int bins, ArrayStats& row);

// A complex array has fewer figures, which are ordinary reductions.
absl::StatusOr<Round> PlanComplexStats(const Array& array, const Context& context, ArrayStats& row);

}  // namespace tenfold::inspect
