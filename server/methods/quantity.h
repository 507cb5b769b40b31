// The attributes that say what an array measures, which outlast views and some reductions.
// Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/graph/input.h"

namespace tenfold::server {

// Its `units` and `long_name`, as a JSON object. Empty if it has neither.
std::string QuantityOf(const std::string& attrs_json);

// Whether the first op's result has the units of its input.
bool KeepsQuantity(const BoundReduction& reduction);

}  // namespace tenfold::server
