// Finds the labels that occur in an array of integers. Thread-safe.
#pragma once

#include <string_view>

#include "tenfold/core/exec/context.h"
#include "tenfold/core/graph/array.h"

namespace tenfold {

// The distinct elements that are not missing, in rising order and in the array's dtype. The step
// "index_in" turns the array into their ranks. There may be up to kMaxLabels. It takes what Read
// does apart from its result, and asks the context for the rest. Errors name `field`.
absl::StatusOr<Tensor> Distinct(const Array& array, std::string_view field,
                                const Context& context = {}, bool wrap = false);

}  // namespace tenfold
