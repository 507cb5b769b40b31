// The attributes that say what an array measures, which outlast views, takes and some
// reductions. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/graph/input.h"
#include "tenfold/core/source/source.h"

namespace tenfold::server {

// Its `units`, `calendar` and `long_name`, and those that have yet to decode its values, as a JSON
// object. Empty if it has none.
std::string QuantityOf(const OpenedArray& opened);
// The first three, for a statistic of it. A sum or a spread of dates is no date, so their units are
// dropped. Empty if its values are still packed: those attributes describe the unpacked ones.
std::string QuantityOfStatistic(const OpenedArray& opened);

// Whether the first op's result has the units of its input.
bool KeepsQuantity(const BoundReduction& reduction);

}  // namespace tenfold::server
