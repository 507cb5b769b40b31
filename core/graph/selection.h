// The points of an array that a list names, as a source. Only the chunks that have them are read.
#pragma once

#include "tenfold/core/graph/take.h"

namespace tenfold::graph {

// Its shape is points.ShapeFrom(array->shape). Nothing is read. Precondition: the points lie
// inside.
NodePtr Selected(const NodePtr& array, Points points);

}  // namespace tenfold::graph
