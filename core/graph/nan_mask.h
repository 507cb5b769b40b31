// Most files of floats mark what is missing with NaN. Such a mask follows from the values, so it
// need not be kept or read beside them.
#pragma once

#include "tenfold/core/graph/node.h"

namespace tenfold::graph {

// The rule of an array whose missing elements are just its NaNs. Otherwise null.
inline std::shared_ptr<const MissingRule> NanRuleOf(const NodePtr& array) {
  const NodePtr mask = MissingOf(array);
  const Step* step = mask != nullptr ? mask->step() : nullptr;
  const bool is_match =
      step != nullptr && step->kind == Step::Kind::kMatch && step->inputs[0] == ValuesOf(array);
  return is_match && step->rule->only_nan() ? step->rule : nullptr;
}

}  // namespace tenfold::graph
