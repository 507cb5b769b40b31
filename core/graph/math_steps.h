// The steps that NumPy defines as several operations, or with special cases.
#pragma once

#include "tenfold/core/graph/step_inputs.h"

namespace tenfold::graph {

absl::StatusOr<NodePtr> Power(const StepInputs& in);
absl::StatusOr<NodePtr> Round(const StepInputs& in);
absl::StatusOr<NodePtr> Clip(const StepInputs& in);
absl::StatusOr<NodePtr> ToRadians(const StepInputs& in);
absl::StatusOr<NodePtr> ToDegrees(const StepInputs& in);
// Precondition: the inputs are integers or bools.
absl::StatusOr<NodePtr> ShiftLeft(const StepInputs& in);

}  // namespace tenfold::graph
