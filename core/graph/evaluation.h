// Sources that have just the elements of their one input: those from Evaluated, and checkpoints.
//
// Checkpoints keep the cost of an iterated graph linear. If each round uses the last one's result
// in several places, as x = x.shift(1) + x.shift(-1) does, a box of round k would fetch the first
// array 2^k times. The planner computes a checkpoint once, into a copy, for all that use it.
#pragma once

#include "tenfold/core/graph/source.h"

namespace tenfold::graph {

// For an array that will be used in several places. It is the array itself, unless a box of that
// would fetch the same sources over and over.
NodePtr CheckpointedIfCostly(const NodePtr& array);

bool IsEvaluation(const Source& source);  // A checkpoint is one.
bool IsCheckpoint(const Source& source);

}  // namespace tenfold::graph
