// The node of the graph that stands for a rolling or cumulative reduction.
#pragma once

#include "tenfold/core/window/windows.h"

namespace tenfold::window {

// Precondition: the operands have one shape.
graph::NodePtr MovingArray(const Windows& windows, const Input& input);

}  // namespace tenfold::window
