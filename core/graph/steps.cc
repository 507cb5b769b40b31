// ApplyStep: NumPy 2's elementwise functions, in terms of the kernels.
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/graph/key_index.h"
#include "tenfold/core/graph/math_steps.h"
#include "tenfold/core/graph/source.h"
#include "tenfold/core/graph/step_inputs.h"
#include "tenfold/core/tensor/float_modes.h"

namespace tenfold {
namespace {

using graph::Cast;
using graph::Compute;
using graph::ComputeIn;
using graph::NodePtr;
using graph::StepInputs;
using enum simd::Function;

template <simd::Function kFunction>
absl::StatusOr<NodePtr> Arithmetic(const StepInputs& in) {
  const DType dtype = CommonDType(in);
  if (dtype != DType::kBool) return ComputeIn(kFunction, dtype, in);
  if (kFunction == kAbs) return in.values[0];
  if (kFunction == kSubtract || kFunction == kNegate || kFunction == kSign) {
    return in.Refuse("takes no bools; use astype, or a logical step");
  }
  return ComputeIn(kFunction == kAdd || kFunction == kMaximum ? kOr : kAnd, dtype, in);
}

absl::StatusOr<NodePtr> Square(const StepInputs& in) {
  const DType dtype = CommonDType(in) == DType::kBool ? DType::kInt8 : CommonDType(in);
  const NodePtr wide = Cast(in.values[0], simd::ComputedIn(dtype));
  return Cast(Compute(kMultiply, {wide, wide}, in.missing), dtype, in.missing);
}

absl::StatusOr<NodePtr> Divide(const StepInputs& in) {
  return ComputeIn(kDivide, IsFloat(CommonDType(in)) ? CommonDType(in) : DType::kFloat64, in);
}

// Integers become floats.
template <simd::Function kFunction>
absl::StatusOr<NodePtr> OfFloats(const StepInputs& in) {
  return ComputeIn(kFunction, FloatDType(in), in);
}

// Integers are whole already.
template <simd::Function kFunction>
absl::StatusOr<NodePtr> ToWhole(const StepInputs& in) {
  return IsFloat(CommonDType(in)) ? OfFloats<kFunction>(in) : in.values[0];
}

template <simd::Function kFunction>
absl::StatusOr<NodePtr> Division(const StepInputs& in) {
  return ComputeIn(kFunction, NumericDType(in), in);
}

template <simd::Function kOfFloats, simd::Function kOfIntegers>
absl::StatusOr<NodePtr> SkippingNan(const StepInputs& in) {
  return IsFloat(CommonDType(in)) ? OfFloats<kOfFloats>(in) : Arithmetic<kOfIntegers>(in);
}

template <simd::Function kFunction>
absl::StatusOr<NodePtr> Logical(const StepInputs& in) {
  graph::Nodes truths;
  for (const NodePtr& input : in.values) truths.push_back(Cast(input, DType::kBool));
  return Compute(kFunction, std::move(truths));
}

template <simd::Function kFunction>
absl::StatusOr<NodePtr> Bitwise(const StepInputs& in) {
  const DType dtype = CommonDType(in);
  if (!IsInteger(dtype)) {
    return in.Refuse(absl::StrFormat("takes bools or integers, not %s", NameOf(dtype)));
  }
  if (kFunction == kShiftLeft) return graph::ShiftLeft(in);
  if (kFunction == kShiftRight) return ComputeIn(kFunction, NumericDType(in), in);
  if (kFunction != kNot || KindOf(dtype) != DTypeKind::kUnsigned) {
    return ComputeIn(kFunction, dtype, in);
  }
  // Inverting an unsigned integer in a wider dtype would set the bits above it.
  const uint64_t ones = ~uint64_t{0} >> (64 - 8 * SizeOf(dtype));
  const NodePtr& x = in.values[0];
  return ComputeIn(kSubtract, dtype, {{graph::Filled(ones, dtype, x->shape), x}});
}

// Integers are compared exactly, even where no dtype holds both.
absl::StatusOr<NodePtr> Compare(simd::Function function, StepInputs in) {
  DType dtype = CommonDType(in);
  const NodePtr a = in.values[0];
  const NodePtr b = in.values[1];
  if (!IsInteger(a->dtype) || !IsInteger(b->dtype)) return ComputeIn(function, dtype, in);
  if (IsFloat(dtype) || !As(a, dtype, in).ok() || !As(b, dtype, in).ok()) {
    dtype = Promote(a->dtype, b->dtype);
  }
  if (!IsFloat(dtype)) return ComputeIn(function, dtype, in);
  const size_t signed_side = a->dtype == DType::kUint64 ? 1 : 0;
  const NodePtr wide = Cast(in.values[signed_side], DType::kInt64);
  const NodePtr zero = graph::Filled(int64_t{0}, DType::kInt64, a->shape);
  in.values[signed_side] = Cast(Compute(kMaximum, {wide, zero}), DType::kUint64);
  const NodePtr clamped = Compute(function, in.values);
  if (signed_side == 0 && function != kEqual) {
    return Compute(kOr, {Compute(kLess, {wide, zero}), clamped});
  }
  return Compute(kAnd, {Compute(kLessEqual, {zero, wide}), clamped});
}

template <simd::Function kFunction, bool kSwapped = false>
absl::StatusOr<NodePtr> Comparison(const StepInputs& in) {
  StepInputs ordered = in;
  if (kSwapped) std::swap(ordered.values[0], ordered.values[1]);
  return Compare(kFunction, std::move(ordered));
}

absl::StatusOr<NodePtr> NotEqual(const StepInputs& in) {
  TENFOLD_ASSIGN_OR_RETURN(NodePtr equal, Compare(kEqual, in));
  return Compute(kNot, {std::move(equal)});
}

// Compares the magnitude with infinity. Only NaN is not at most that.
template <simd::Function kFunction>
absl::StatusOr<NodePtr> Classify(const StepInputs& in) {
  const NodePtr& x = in.values[0];
  if (!IsFloat(x->dtype)) return graph::Filled(int64_t{kFunction == kLess}, DType::kBool, x->shape);
  const NodePtr size = Compute(kAbs, {Cast(x, simd::ComputedIn(x->dtype))});
  const NodePtr compared =
      Compute(kFunction, {size, graph::Filled(HUGE_VAL, size->dtype, x->shape)});
  return kFunction == kLessEqual ? Compute(kNot, {compared}) : compared;
}

absl::StatusOr<NodePtr> Where(const StepInputs& in) {
  const DType dtype = graph::CommonDType(std::span(in.values).subspan(1));
  TENFOLD_ASSIGN_OR_RETURN(NodePtr yes, As(in.values[1], dtype, in));
  TENFOLD_ASSIGN_OR_RETURN(NodePtr no, As(in.values[2], dtype, in));
  return Compute(kSelect, {Cast(in.values[0], DType::kBool), std::move(yes), std::move(no)});
}

// Logic turns any true byte into 1.
absl::StatusOr<NodePtr> IsMissing(const StepInputs& in) {
  if (in.missing == nullptr) return graph::Filled(int64_t{0}, DType::kBool, in.values[0]->shape);
  return Compute(kOr, {in.missing, in.missing});
}

// Only where both are missing is the result.
absl::StatusOr<NodePtr> FillMissing(const graph::Nodes& arrays, StepInputs& in) {
  const NodePtr gaps = graph::MissingOf(arrays[0]);
  const NodePtr unfilled = graph::MissingOf(arrays[1]);
  in.missing = gaps != nullptr && unfilled != nullptr ? Compute(kAnd, {gaps, unfilled}) : nullptr;
  const DType dtype = CommonDType(in);
  TENFOLD_ASSIGN_OR_RETURN(NodePtr values, As(in.values[0], dtype, in));
  TENFOLD_ASSIGN_OR_RETURN(NodePtr fill, As(in.values[1], dtype, in));
  return gaps == nullptr ? values : Compute(kSelect, {gaps, std::move(fill), std::move(values)});
}

absl::StatusOr<NodePtr> IndexIn(const StepInputs& in) {
  return graph::PositionsIn(in.values[0], in.list, in.field);
}

absl::StatusOr<NodePtr> IsIn(const StepInputs& in) {
  TENFOLD_ASSIGN_OR_RETURN(const NodePtr positions, IndexIn(in));
  const NodePtr zero = graph::Filled(int64_t{0}, positions->dtype, positions->shape);
  return Compute(kLessEqual, {zero, positions});
}

struct StepRule {
  std::string_view name;
  size_t input_count;
  absl::StatusOr<NodePtr> (*build)(const StepInputs&);
};

constexpr auto kStepRules = std::to_array<StepRule>({
    {"add", 2, Arithmetic<kAdd>},
    {"subtract", 2, Arithmetic<kSubtract>},
    {"multiply", 2, Arithmetic<kMultiply>},
    {"divide", 2, Divide},
    {"square", 1, Square},
    {"negative", 1, Arithmetic<kNegate>},
    {"abs", 1, Arithmetic<kAbs>},
    {"sqrt", 1, OfFloats<kSqrt>},
    {"minimum", 2, Arithmetic<kMinimum>},
    {"maximum", 2, Arithmetic<kMaximum>},
    {"floor_divide", 2, Division<kFloorDivide>},
    {"remainder", 2, Division<kRemainder>},
    {"power", 2, graph::Power},
    {"sign", 1, Arithmetic<kSign>},
    {"copysign", 2, OfFloats<kCopySign>},
    {"floor", 1, ToWhole<kFloor>},
    {"ceil", 1, ToWhole<kCeil>},
    {"trunc", 1, ToWhole<kTrunc>},
    {"rint", 1, OfFloats<kRint>},
    {"round", 2, graph::Round},
    {"clip", 3, graph::Clip},
    {"fmin", 2, SkippingNan<kMinimumNumber, kMinimum>},
    {"fmax", 2, SkippingNan<kMaximumNumber, kMaximum>},
    {"deg2rad", 1, graph::ToRadians},
    {"rad2deg", 1, graph::ToDegrees},
    {"exp", 1, OfFloats<kExponential>},
    {"expm1", 1, OfFloats<kExpm1>},
    {"log", 1, OfFloats<kLog>},
    {"log1p", 1, OfFloats<kLog1p>},
    {"log2", 1, OfFloats<kLog2>},
    {"log10", 1, OfFloats<kLog10>},
    {"sin", 1, OfFloats<kSin>},
    {"cos", 1, OfFloats<kCos>},
    {"tan", 1, OfFloats<kTan>},
    {"arcsin", 1, OfFloats<kArcsin>},
    {"arccos", 1, OfFloats<kArccos>},
    {"arctan", 1, OfFloats<kArctan>},
    {"tanh", 1, OfFloats<kTanh>},
    {"arctan2", 2, OfFloats<kArctan2>},
    {"hypot", 2, OfFloats<kHypot>},
    {"equal", 2, Comparison<kEqual>},
    {"not_equal", 2, NotEqual},
    {"less", 2, Comparison<kLess>},
    {"less_equal", 2, Comparison<kLessEqual>},
    {"greater", 2, Comparison<kLess, true>},
    {"greater_equal", 2, Comparison<kLessEqual, true>},
    {"and", 2, Bitwise<kAnd>},
    {"or", 2, Bitwise<kOr>},
    {"not", 1, Bitwise<kNot>},
    {"xor", 2, Bitwise<kXor>},
    {"left_shift", 2, Bitwise<kShiftLeft>},
    {"right_shift", 2, Bitwise<kShiftRight>},
    {"logical_and", 2, Logical<kAnd>},
    {"logical_or", 2, Logical<kOr>},
    {"logical_xor", 2, Logical<kXor>},
    {"logical_not", 1, Logical<kNot>},
    {"isin", 2, IsIn},
    {"index_in", 2, IndexIn},
    {"isnan", 1, Classify<kLessEqual>},
    {"isinf", 1, Classify<kEqual>},
    {"isfinite", 1, Classify<kLess>},
    {"where", 3, Where},
    {"is_missing", 1, IsMissing},
    {"fill_missing", 2, nullptr},
    {"astype", 1, nullptr},
    {"masked", 2, nullptr},
});

// Of `where`, only the condition and the side that it chooses count.
NodePtr MissingOfChoice(const graph::Nodes& arrays, const NodePtr& condition) {
  NodePtr yes = graph::MissingOf(arrays[1]);
  NodePtr no = graph::MissingOf(arrays[2]);
  if (yes != nullptr) yes = Compute(kAnd, {condition, yes});
  if (no != nullptr) no = Compute(kAnd, {Compute(kNot, {condition}), no});
  return graph::Either(graph::MissingOf(arrays[0]), graph::Either(yes, no));
}

absl::StatusOr<Array> Bounded(const NodePtr& array, std::string_view field) {
  int nodes = 0;
  graph::ForEachNode({&array, 1}, [&](const NodePtr&) { ++nodes; });
  if (nodes <= kMaxFusedNodes) return Array(array);
  Array evaluated(graph::Leaf(graph::Evaluated(array)));
  TENFOLD_RETURN_IF_ERROR(CheckNesting(evaluated, field));
  return evaluated;
}

}  // namespace

absl::StatusOr<Array> ApplyStep(std::string_view function, std::span<const Array> inputs,
                                std::optional<DType> dtype, std::string_view field) {
  const DefaultFloatEnvironment environment;
  const auto rule = std::ranges::find(kStepRules, function, &StepRule::name);
  if (rule == kStepRules.end()) {
    const auto add_name = [](std::string* out, const StepRule& known) { out->append(known.name); };
    return InvalidField(field, Quoted(function) + " is unknown; the steps are " +
                                   absl::StrJoin(kStepRules, ", ", add_name));
  }
  StepInputs in{.name = rule->name, .field = field};
  if (inputs.size() != rule->input_count) {
    return in.Refuse(absl::StrFormat("takes %d inputs, not %d", rule->input_count, inputs.size()));
  }
  if (dtype.has_value() != (function == "astype")) {
    return in.Refuse(dtype ? "takes no dtype" : "needs a dtype");
  }
  if (function == "masked") {
    TENFOLD_ASSIGN_OR_RETURN(const Array masked, WithMask(inputs[0], inputs[1], field));
    return Bounded(masked.node(), field);
  }
  Dims shape;
  for (const Array& input : inputs) {
    if (IsComplex(input.dtype()) || IsComplex(dtype.value_or(DType::kBool))) {
      return in.Refuse("takes real numbers alone; reduce a complex tensor as it is");
    }
    TENFOLD_RETURN_IF_ERROR(CheckArray(input, field));
  }
  if (graph::TakesList(function)) {
    in.list = inputs[1].node();
    inputs = inputs.first(1);
  }
  for (const Array& input : inputs) {
    TENFOLD_ASSIGN_OR_RETURN(shape, CommonShape(shape, input.shape(), field));
  }
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, field));
  graph::Nodes arrays;
  for (const Array& input : inputs) {
    arrays.push_back(graph::Broadcast(input.node(), shape));
    in.values.push_back(graph::ValuesOf(arrays.back()));
    in.missing = graph::Either(in.missing, graph::MissingOf(arrays.back()));
  }
  TENFOLD_ASSIGN_OR_RETURN(NodePtr values, dtype ? Cast(in.values[0], *dtype, in.missing)
                                           : function == "fill_missing" ? FillMissing(arrays, in)
                                                                        : rule->build(in));
  if (values->is_number) values = graph::Leaf(*values->tensor());
  if (function == "where") in.missing = MissingOfChoice(arrays, values->step()->inputs[0]);
  if (function == "is_missing") in.missing = nullptr;
  return Bounded(graph::Masked(std::move(values), std::move(in.missing)), field);
}

}  // namespace tenfold
