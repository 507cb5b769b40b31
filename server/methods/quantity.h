// The attributes that say what an array measures, which outlast views and some reductions.
// Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/graph/input.h"
#include "tenfold/core/source/source.h"

namespace tenfold::server {

// Its `units` and `long_name`, as a JSON object. Empty if it has neither, or if its values are
// still packed: those attributes describe the unpacked ones.
std::string QuantityOf(const OpenedArray& opened);

// Whether the first op's result has the units of its input.
bool KeepsQuantity(const BoundReduction& reduction);

}  // namespace tenfold::server
