// Forward and reverse derivatives of a reduction with one op over a float tensor. Weights and
// labels count as constants. Thread-safe.
//
// Precondition: `plan` was made for the input's dtype and shape. Everything else is checked.
#pragma once

#include "tenfold/core/engine/reduce.h"

namespace tenfold {

// `tangent` has the input's shape. The one output holds the result's tangent; counts and marks of
// missing groups come with it as they do from Reduce.
absl::StatusOr<Result> Jvp(const Plan& plan, const Input& input, const Array& tangent, Ties ties,
                           const Context& context = {});

// `cotangent` has the result's shape, with or without keepdims. Returns the input's cotangent.
absl::StatusOr<Tensor> Vjp(const Plan& plan, const Input& input, const Array& cotangent, Ties ties,
                           const Context& context = {});

// An upper bound on what Jvp or Vjp allocates, its result included, saturating.
int64_t JvpBytes(const Plan& plan, const Input& input, const Array& tangent, int threads,
                 const Context& context = {});
int64_t VjpBytes(const Plan& plan, const Input& input, const Array& cotangent, int threads,
                 const Context& context = {});

}  // namespace tenfold
