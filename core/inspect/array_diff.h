// How two arrays differ.
#pragma once

#include <memory>

#include "tenfold/core/inspect/inspection.h"

namespace tenfold::inspect {

// Fills in the row's verdict, count and figures. The arrays are real and of one shape, and the row
// outlives the examination.
std::unique_ptr<Examination> ExaminePair(const Array& a, const Array& b,
                                         const Tolerances& tolerances, ArrayDiff& row);

}  // namespace tenfold::inspect
