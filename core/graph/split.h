// Reshapes that only split axes, as (30 * 365,) to (30, 365) does. A box of the result is then part
// of one box of the array, so whatever its chunks, only those that the box needs are read.
#pragma once

#include "tenfold/core/graph/node.h"

namespace tenfold::graph {

// Null if the reshape merges any axes. Precondition: the shapes have the same elements, and some.
NodePtr SplitAxes(NodePtr array, const Dims& shape);

}  // namespace tenfold::graph
