#include "tenfold/core/graph/reduced.h"

namespace tenfold {
namespace graph {
namespace {

Grain GrainOfResult(const BoundReduction& reduction, size_t rank) {
  const Grain inputs = GrainOf(Reduced::NodesOf(reduction.input), reduction.plan.shape);
  return {.extents = Dims(rank, 0),
          .needs_planning = true,
          .depth = inputs.depth,
          .reductions = inputs.reductions + 1};
}

}  // namespace

DType ResultTensor::dtype(const Plan& plan) const {
  return part == ResultPart::kValues ? plan.outputs[output].dtype : DType::kInt64;
}

Dims ResultTensor::shape(const Plan& plan) const {
  return part == ResultPart::kCounts ? plan.result_shape : ShapeOf(plan, plan.outputs[output]);
}

// A count is never missing.
bool ResultTensor::may_miss(const Plan& plan) const {
  return plan.missing && part != ResultPart::kCounts && plan.outputs[output].op != Op::kCount;
}

std::optional<size_t> ResultTensor::own_axis(const Plan& plan) const {
  const OutputPlan::Axis axis = plan.outputs[output].axis;
  if (part == ResultPart::kCounts || axis == OutputPlan::Axis::kNone) return std::nullopt;
  return axis == OutputPlan::Axis::kFirst ? 0 : plan.result_shape.size();
}

Box ResultTensor::GroupsOf(const Plan& plan, Box box) const {
  const std::optional<size_t> axis = own_axis(plan);
  for (Dims* numbers : {&box.origin, &box.shape, &box.steps}) {
    if (axis && !numbers->empty()) numbers->erase(numbers->begin() + static_cast<ptrdiff_t>(*axis));
  }
  return box;
}

Box ResultTensor::BoxOf(const Plan& plan, Box groups) const {
  const std::optional<size_t> axis = own_axis(plan);
  if (!axis) return groups;
  const auto at = static_cast<ptrdiff_t>(*axis);
  groups.origin.insert(groups.origin.begin() + at, 0);
  groups.shape.insert(groups.shape.begin() + at, plan.outputs[output].width);
  if (!groups.steps.empty()) groups.steps.insert(groups.steps.begin() + at, 1);
  return groups;
}

NodePtr ResultTensor::ArrayOn(const Plan& plan, SharedBytes values, SharedBytes missing) const {
  if (part == ResultPart::kCounts && !plan.missing) {
    return Filled(plan.group_size, DType::kInt64, shape(plan));
  }
  NodePtr array = Leaf({Layout::RowMajor(dtype(plan), shape(plan)), std::move(values)});
  if (!may_miss(plan) || missing == nullptr) return array;
  // A group's mark holds for all of its values.
  Layout marks = Layout::RowMajor(DType::kBool, plan.result_shape);
  if (const std::optional<size_t> axis = own_axis(plan)) {
    marks.strides.insert(marks.strides.begin() + static_cast<ptrdiff_t>(*axis), 0);
    marks.shape = shape(plan);
  }
  return Masked(std::move(array), Leaf({std::move(marks), std::move(missing)}));
}

NodePtr ResultTensor::ArrayOf(const Plan& plan, const Result& result) const {
  const std::optional<Tensor> values = part == ResultPart::kValues ? result.outputs[output].values
                                       : part == ResultPart::kIndices
                                           ? result.outputs[output].indices
                                           : result.counts;
  const bool has_marks =
      result.missing && std::ranges::count(result.missing->values<bool>(), true) > 0;
  return ArrayOn(plan, values ? values->view().bytes : nullptr,
                 has_marks ? result.missing->view().bytes : nullptr);
}

Array ResultFromParts(Op op, ResultPart part, absl::FunctionRef<NodePtr(ResultPart)> array_of) {
  const NodePtr array = array_of(part);
  const NodePtr marks = MissingOf(array);
  if (marks == nullptr || FamilyOf(op) != OpFamily::kTop) return Array(array);
  // The slots that a short group cannot fill are missing too.
  const NodePtr is_unfilled = Compute(
      simd::Function::kLess,
      {ValuesOf(array_of(ResultPart::kIndices)), Filled(int64_t{0}, DType::kInt64, array->shape)});
  return Array(Masked(ValuesOf(array), Either(marks, is_unfilled)));
}

Reduced::Reduced(std::shared_ptr<const BoundReduction> of, ResultTensor tensor)
    : Source(tensor.dtype(of->plan), tensor.shape(of->plan), tensor.may_miss(of->plan),
             GrainOfResult(*of, tensor.shape(of->plan).size())),
      reduction(std::move(of)),
      tensor(tensor) {}

Nodes Reduced::NodesOf(const Input& input) {
  Nodes nodes = {input.values.node()};
  for (const auto* operand : {&input.mask, &input.second, &input.weights, &input.labels}) {
    if (*operand) nodes.push_back((*operand)->node());
  }
  return nodes;
}

Input Reduced::WithNodes(Input input, std::span<const NodePtr> nodes) {
  auto next = nodes.begin();
  input.values = Array(*next++);
  for (auto* operand : {&input.mask, &input.second, &input.weights, &input.labels}) {
    if (*operand) *operand = Array(*next++);
  }
  return input;
}

std::vector<Pending<NodePtr>> Reduced::FetchPieces(std::span<const Box> pieces,
                                                   const FetchOptions& /*options*/) const {
  return {pieces.size(),
          [] { return absl::InternalError("a reduction was read before it was planned"); }};
}

}  // namespace graph

Array ResultOf(const std::shared_ptr<const BoundReduction>& reduction, size_t output,
               ResultPart part) {
  return graph::ResultFromParts(reduction->plan.outputs[output].op, part, [&](ResultPart wanted) {
    return graph::Leaf(
        std::make_shared<const graph::Reduced>(reduction, graph::ResultTensor{output, wanted}));
  });
}

}  // namespace tenfold
