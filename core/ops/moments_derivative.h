// The derivatives of the second moments of one input. Thread-safe.
#pragma once

#include "tenfold/core/aggregate/derivative_rule.h"

namespace tenfold::ops {

// An empty rule for any op but var, std, l2, sum_square and rms.
DerivativeRule MomentsDerivativeRule(Op op);

}  // namespace tenfold::ops
