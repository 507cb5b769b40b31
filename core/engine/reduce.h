// Reduces a whole tensor in one call: the core library's main entry point. Thread-safe.
#pragma once

#include <optional>

#include "tenfold/core/engine/context.h"
#include "tenfold/core/plan/plan.h"
#include "tenfold/core/plan/result.h"

namespace tenfold {

struct Input {
  TensorView values;
  // Bool, and broadcastable to the values' shape. True marks an element as missing.
  std::optional<TensorView> mask = std::nullopt;
};

// Precondition: `plan` was made for the input's dtype and shape. The input's layouts are checked.
absl::StatusOr<Result> Reduce(const Plan& plan, const Input& input, const Context& context = {});

absl::StatusOr<Result> Reduce(const ReduceSpec& spec, const Input& input,
                              const Context& context = {});

// An upper bound on what one Reduce or Accumulator::Update allocates while it runs, apart from
// the result and the Accumulator itself.
int64_t WorkingBytes(const Plan& plan, int threads);

}  // namespace tenfold
