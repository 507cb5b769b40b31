// Forward and reverse derivatives of a reduction with one op over a float tensor. Thread-safe.
//
// Precondition: `plan` was made for the input's dtype and shape. Everything else is checked.
#pragma once

#include "tenfold/core/engine/reduce.h"

namespace tenfold {

// `tangent` has the input's shape. The one output holds the result's tangent; counts and marks of
// missing groups come with it as they do from Reduce.
absl::StatusOr<Result> Jvp(const Plan& plan, const Input& input, const TensorView& tangent,
                           Ties ties, const Context& context = {});

// `cotangent` has the result's shape, with or without keepdims. Returns the input's cotangent.
absl::StatusOr<Tensor> Vjp(const Plan& plan, const Input& input, const TensorView& cotangent,
                           Ties ties, const Context& context = {});

// An upper bound on what Jvp or Vjp allocates, its result included, saturating.
int64_t JvpBytes(const Plan& plan, int threads);
int64_t VjpBytes(const Plan& plan, int threads);

}  // namespace tenfold
