// Selectors to and from their messages. Thread-safe.
#pragma once

#include "tenfold/core/plan/selector.h"
#include "tenfold/v1/coordinates.pb.h"

namespace tenfold::proto {

v1::Selector EncodeSelector(const Selector& selector);
// One without labels gives an empty list.
Selector DecodeSelector(const v1::Selector& message);

}  // namespace tenfold::proto
