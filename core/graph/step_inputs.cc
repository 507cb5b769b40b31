#include "tenfold/core/graph/step_inputs.h"

#include <optional>

#include "absl/strings/str_format.h"

namespace tenfold::graph {

Scalar ValueOfNumber(const Node& number) {
  return LoadScalar(number.dtype, number.tensor()->bytes->InPlace(0, SizeOf(number.dtype)));
}

// Floats go first, since float16 holds int8 and uint8, but not the int16 that those two make.
DType CommonDType(std::span<const NodePtr> values) {
  std::optional<DType> number;
  std::optional<DType> tensor;
  for (const bool floats : {true, false}) {
    for (const NodePtr& value : values) {
      if (IsFloat(value->dtype) != floats) continue;
      std::optional<DType>& common = value->is_number ? number : tensor;
      common = Promote(common.value_or(value->dtype), value->dtype);
    }
  }
  if (!number || !tensor) return number.value_or(tensor.value_or(DType::kBool));
  return IsFloat(*tensor) || (IsInteger(*number) && *tensor != DType::kBool) ? *tensor : *number;
}

DType NumericDType(const StepInputs& in) {
  const DType dtype = CommonDType(in);
  return dtype == DType::kBool ? DType::kInt8 : dtype;
}

DType FloatDType(const StepInputs& in) {
  const DType common = CommonDType(in);
  if (IsFloat(common)) return common;
  DType dtype = DType::kFloat16;
  for (const NodePtr& value : in.values) {
    dtype = Promote(dtype, value->is_number ? common : value->dtype);
  }
  return dtype;
}

absl::StatusOr<NodePtr> As(const NodePtr& input, DType dtype, const StepInputs& in) {
  if (!input->is_number) return Cast(input, dtype);
  Scalar value = ValueOfNumber(*input);
  if (IsFloat(dtype)) value = ToDouble(value);  // NumPy rounds a long integer twice.
  if (ToElement(value, dtype)) return Filled(value, dtype, input->shape);
  return in.Refuse(
      absl::StrFormat("is given %s, which is not a value of %s; widen the tensor with "
                      "astype",
                      FormatScalar(value), NameOf(dtype)));
}

absl::StatusOr<NodePtr> ComputeIn(simd::Function function, DType dtype, const StepInputs& in) {
  const bool is_logic =
      dtype == DType::kBool && function >= simd::Function::kAnd && function <= simd::Function::kNot;
  Nodes widened;
  for (const NodePtr& input : in.values) {
    TENFOLD_ASSIGN_OR_RETURN(NodePtr typed, As(input, dtype, in));
    widened.push_back(Cast(std::move(typed), is_logic ? dtype : simd::ComputedIn(dtype)));
  }
  NodePtr result = Compute(function, std::move(widened), in.missing);
  return result->dtype == DType::kBool ? result : Cast(result, dtype, in.missing);
}

}  // namespace tenfold::graph
