#include "tenfold/core/tile/operands.h"
#include "tenfold/core/graph/nan_mask.h"

#include "absl/strings/str_format.h"

namespace tenfold::engine {
namespace {

using graph::NodePtr;

NodePtr CodesOf(const NodePtr& labels) {
  const NodePtr missing = graph::MissingOf(labels);
  NodePtr codes = graph::ValuesOf(labels);
  if (simd::ComputedIn(codes->dtype) != DType::kInt32) {
    // Narrowing must leave a code too large or negative if it was.
    codes = graph::Cast(codes, simd::ComputedIn(codes->dtype));
    const auto bound = [&](int64_t value) {
      return graph::Filled(value, codes->dtype, labels->shape);
    };
    codes = graph::Compute(simd::Function::kMinimum, {codes, bound(kMaxLabels)});
    if (codes->dtype == DType::kInt64)
      codes = graph::Compute(simd::Function::kMaximum, {codes, bound(-1)});
  }
  codes = graph::Cast(codes, DType::kInt32);
  if (missing == nullptr) return codes;
  const NodePtr none = graph::Filled(int64_t{-1}, DType::kInt32, labels->shape);
  return graph::Compute(simd::Function::kSelect, {missing, none, codes});
}

}  // namespace

absl::StatusOr<Dims> ShapeOf(const Input& input) {
  Dims shape = input.values.shape();
  for (const auto& [operand, field] :
       {std::pair(&input.second, "second.shape"), std::pair(&input.weights, "weights.shape")}) {
    if (!*operand) continue;
    TENFOLD_RETURN_IF_ERROR(CheckShape(input.values.shape(), "tensor.shape"));
    TENFOLD_RETURN_IF_ERROR(CheckShape((*operand)->shape(), field));
    TENFOLD_ASSIGN_OR_RETURN(shape, CommonShape(shape, (*operand)->shape(), field));
  }
  return shape;
}

absl::StatusOr<Input> BroadcastInput(const Input& input, const Dims& shape) {
  if (input.mask && input.mask->dtype() != DType::kBool) {
    return InvalidField("mask.dtype", absl::StrFormat("it is %s; a mask must be bool",
                                                      NameOf(input.mask->dtype())));
  }
  Input spread = input;
  TENFOLD_ASSIGN_OR_RETURN(spread.values, BroadcastTo(input.values, shape, "tensor"));
  for (const auto& [operand, field] :
       {std::pair(&spread.mask, "mask"), std::pair(&spread.second, "second"),
        std::pair(&spread.weights, "weights"), std::pair(&spread.labels, "labels")}) {
    if (!*operand) continue;
    TENFOLD_ASSIGN_OR_RETURN(*operand, BroadcastTo(**operand, shape, field));
  }
  return spread;
}

bool KernelsApplyRules(const Plan& plan) {
  return !plan.second && !plan.weights && !IsComplex(plan.dtype);
}

absl::StatusOr<Operands> OperandsOf(const Program& program, const Input& input) {
  const Plan& plan = program.plan;
  if (MayMiss(input) && !plan.missing) {
    return InvalidField("mask", "a mask needs missing data to be on; set spec.missing");
  }
  assert(input.values.dtype() == plan.dtype && RolesOf(input).second == plan.second &&
         RolesOf(input).weights == plan.weights &&
         input.labels.has_value() == plan.labels.has_value());
  TENFOLD_ASSIGN_OR_RETURN(const Dims shape, ShapeOf(input));
  TENFOLD_ASSIGN_OR_RETURN(const Input spread, BroadcastInput(input, shape));
  Operands operands;
  NodePtr& mask = operands.nodes[Operands::kMask];
  const auto add = [&](Operands::Index index, const Array& array) {
    const NodePtr& values = operands.nodes[index] = graph::ValuesOf(array.node());
    const bool is_implied =
        plan.missing && plan.missing->nan && graph::NanRuleOf(array.node()) != nullptr;
    if (!is_implied) mask = graph::Either(mask, graph::MissingOf(array.node()));
    if (!plan.missing || KernelsApplyRules(plan)) return;
    // Fill values and bounds describe the data, not its weights.
    const bool is_data = index != Operands::kWeights && values->dtype == plan.dtype;
    const MissingPlan rule = is_data ? *plan.missing : MissingPlan{.nan = plan.missing->nan};
    mask = graph::Either(
        mask, graph::Match(values, std::make_shared<graph::MissingRule>(rule, values->dtype)));
  };
  add(Operands::kValues, spread.values);
  if (spread.second) add(Operands::kSecond, *spread.second);
  if (spread.weights) add(Operands::kWeights, *spread.weights);
  if (spread.mask) {
    const NodePtr& given = spread.mask->node();
    mask = graph::Either(mask, graph::Either(graph::ValuesOf(given), graph::MissingOf(given)));
  }
  if (spread.labels) operands.nodes[Operands::kLabels] = CodesOf(spread.labels->node());
  return operands;
}

}  // namespace tenfold::engine
