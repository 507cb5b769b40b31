// The inputs of an elementwise step, and NumPy 2's rules for the dtype that it works in.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tenfold/core/graph/node.h"

namespace tenfold::graph {

struct StepInputs {
  Nodes values;     // Broadcast together, and without their masks.
  NodePtr missing;  // Where any of them is.
  NodePtr list;     // Of a step that takes one. It is not among the values.
  std::string_view name;
  std::string_view field;

  [[nodiscard]] absl::Status Refuse(const std::string& cause) const {
    return InvalidField(field, std::string(name) + " " + cause);
  }
};

// Precondition: it is a number.
Scalar ValueOfNumber(const Node& number);

// A number gives way to a tensor of its own kind or a higher one.
DType CommonDType(std::span<const NodePtr> values);
inline DType CommonDType(const StepInputs& in) { return CommonDType(in.values); }
// The same for a function that has no form for bools, which become int8.
DType NumericDType(const StepInputs& in);
// The same for a function of floats alone. Integers become the least float that holds them.
DType FloatDType(const StepInputs& in);

// Refuses a number that an integer dtype cannot hold.
absl::StatusOr<NodePtr> As(const NodePtr& input, DType dtype, const StepInputs& in);

// Runs `function` in `dtype`, by way of the dtype that its kernel has.
absl::StatusOr<NodePtr> ComputeIn(simd::Function function, DType dtype, const StepInputs& in);

}  // namespace tenfold::graph
