// The attributes that say what an array measures, which outlast views, takes and some
// reductions. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/graph/input.h"
#include "tenfold/core/source/source.h"

namespace tenfold::server {

// Its `units`, `calendar` and `long_name`, as a JSON object. Empty if it has none, or if its values
// are still packed: those attributes describe the unpacked ones.
std::string QuantityOf(const OpenedArray& opened);
// The same for a statistic of it. A sum or a spread of dates is no date, so their units are
// dropped.
std::string QuantityOfStatistic(const OpenedArray& opened);

// Whether the first op's result has the units of its input.
bool KeepsQuantity(const BoundReduction& reduction);

}  // namespace tenfold::server
