// Times as text.
#pragma once

#include <string>

#include "tenfold/core/tensor/logical_type.h"

namespace tenfold::axes {

// A date in ISO 8601, to the precision of its unit, as NumPy prints it: "2020-01-31T12:00". A
// duration is its count and its unit, "36 h", and NaT is "NaT".
std::string FormatTime(int64_t count, const LogicalType& type);

}  // namespace tenfold::axes
