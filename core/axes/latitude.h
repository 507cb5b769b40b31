// The axes of a regular grid on a sphere, and weights for its cells. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/source/coordinate.h"

namespace tenfold::axes {

// By CF's units, or else by the axis's name.
bool IsLatitude(const std::string& name, const std::string& units);
// Likewise, if it may be in degrees.
bool IsLongitude(const std::string& name, const std::string& units);

// The cosine of each latitude, which is in degrees. They are float32 if it is, and else float64.
absl::StatusOr<Tensor> CosinesOf(const source::Coordinate& latitude);

}  // namespace tenfold::axes
