// Bind, of reduce.h, for a caller that has a way of its own to reduce.
#pragma once

#include "absl/functional/function_ref.h"
#include "tenfold/core/engine/reduce.h"

namespace tenfold::engine {

using Reducer = absl::FunctionRef<absl::StatusOr<Result>(const BoundReduction&, const Context&)>;

// `reduce` finds the extremes of the labels and of the values.
absl::StatusOr<BoundReduction> BindWith(Reducer reduce, const ReduceSpec& spec, const Input& input,
                                        const Context& context);

}  // namespace tenfold::engine
