#include "tenfold/core/plan/inference.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_format.h"
#include "tenfold/core/plan/named_ops.h"
#include "tenfold/core/plan/plan.h"

namespace tenfold {
namespace {

// An ordered map, since callers choose the names and could make a hash table's collide.
using Scope = std::map<std::string_view, InferredNode>;

absl::Status CheckCount(size_t count, const char* field) {
  if (count <= kMaxInferenceNodes) return absl::OkStatus();
  return InvalidField(field, absl::StrFormat("%d %s are too many; the limit is %d", count, field,
                                             kMaxInferenceNodes));
}

absl::Status CheckName(const std::string& name, const Scope& scope, const std::string& field) {
  if (name.empty()) return InvalidField(field + ".name", "the name is empty; give a unique one");
  if (!scope.contains(name)) return absl::OkStatus();
  return InvalidField(field + ".name",
                      Quoted(name) + " is taken; names are unique among inputs and nodes");
}

absl::StatusOr<const InferredNode*> Find(const std::string& name, const Scope& scope,
                                         const std::string& field) {
  const auto found = scope.find(name);
  if (found != scope.end()) return &found->second;
  return InvalidField(field,
                      Quoted(name) + " is unknown; name a declared input or an earlier node");
}

absl::StatusOr<DType> DTypeOfOperand(const InferredNode& operand, const std::string& field) {
  if (!operand.dtypes.empty()) return operand.dtypes[0];
  return InvalidField(field, "the dtype of " + Quoted(operand.name) +
                                 " is not known; a reduction needs it declared, or settled by "
                                 "inputs of one dtype");
}

absl::StatusOr<InferredNode> InferReduction(const Node& node,
                                            std::span<const InferredNode* const> inputs,
                                            const Scope& scope, const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype, DTypeOfOperand(*inputs[0], field + ".inputs[0]"));
  Dims shape = inputs[0]->shape;
  Roles roles;
  if (inputs.size() == 2) {
    TENFOLD_ASSIGN_OR_RETURN(roles.second, DTypeOfOperand(*inputs[1], field + ".inputs[1]"));
    TENFOLD_ASSIGN_OR_RETURN(shape, CommonShape(shape, inputs[1]->shape, field + ".inputs"));
    TENFOLD_RETURN_IF_ERROR(CheckShape(shape, field + ".inputs"));
  }
  for (const auto& [name, role, member] :
       {std::tuple(&node.weights, &roles.weights, field + ".weights"),
        std::tuple(&node.labels, &roles.labels, field + ".labels")}) {
    if (name->empty()) continue;
    TENFOLD_ASSIGN_OR_RETURN(const InferredNode* operand, Find(*name, scope, member));
    TENFOLD_ASSIGN_OR_RETURN(*role, DTypeOfOperand(*operand, member));
    if (role == &roles.weights) {
      TENFOLD_ASSIGN_OR_RETURN(shape, CommonShape(shape, operand->shape, member));
      TENFOLD_RETURN_IF_ERROR(CheckShape(shape, member));
    }
    TENFOLD_RETURN_IF_ERROR(
        BroadcastLayout(Layout::RowMajor(**role, operand->shape), shape, member).status());
  }
  const absl::StatusOr<Plan> plan = MakePlan(std::get<ReduceSpec>(node.op), dtype, shape, roles);
  if (!plan.ok()) {
    std::string member = FieldOf(plan.status()).value();
    member = member == "second"                      ? ".inputs[1]"
             : member.find('.') == std::string::npos ? "." + member
                                                     : ".reduce" + member.substr(member.find('.'));
    return InvalidField(field + member, CauseOf(plan.status()));
  }
  const OutputPlan& first = plan->outputs[0];
  InferredNode inferred{
      .shape = ShapeOf(*plan, first),
      .batch_rank = first.axis == OutputPlan::Axis::kFirst ? 0 : plan->result_batch_rank};
  for (const OutputPlan& output : plan->outputs) inferred.dtypes.push_back(output.dtype);
  return inferred;
}

absl::StatusOr<InferredNode> InferNode(const Node& node, const Scope& scope,
                                       const std::string& field) {
  std::vector<const InferredNode*> inputs;
  for (const std::string& name : node.inputs) {
    const std::string entry = absl::StrFormat("%s.inputs[%d]", field, inputs.size());
    TENFOLD_ASSIGN_OR_RETURN(inputs.emplace_back(), Find(name, scope, entry));
  }
  const auto* spec = std::get_if<ReduceSpec>(&node.op);
  if (spec == nullptr && !(node.weights + node.labels).empty()) {
    return InvalidField(field + (node.weights.empty() ? ".labels" : ".weights"),
                        "it would be unused; only a reduction takes it");
  }
  if (const auto* op = std::get_if<NamedOp>(&node.op)) return InferNamedOp(*op, inputs, field);
  const auto is_pair = [](Op op) {
    return std::ranges::count(AllOps(), op) != 0 && HasTrait(op, kPair);
  };
  const size_t wanted = spec != nullptr && std::ranges::any_of(spec->ops, is_pair) ? 2 : 1;
  if (inputs.size() != wanted) {
    return InvalidField(
        field + ".inputs",
        absl::StrFormat("got %d inputs; a view or a reduction takes 1, and one of a pair 2",
                        inputs.size()));
  }
  if (spec != nullptr) return InferReduction(node, inputs, scope, field);
  const InferredNode& input = *inputs[0];
  InferredNode viewed;
  TENFOLD_ASSIGN_OR_RETURN(viewed.shape,
                           ViewShape(input.shape, std::get<View>(node.op), field + ".view"));
  if (!input.dtypes.empty()) viewed.dtypes = {input.dtypes[0]};
  return viewed;
}

}  // namespace

absl::StatusOr<std::vector<InferredNode>> InferShapes(std::span<const DeclaredInput> inputs,
                                                      std::span<const Node> nodes) {
  TENFOLD_RETURN_IF_ERROR(CheckCount(inputs.size(), "inputs"));
  TENFOLD_RETURN_IF_ERROR(CheckCount(nodes.size(), "nodes"));
  Scope scope;
  for (const DeclaredInput& input : inputs) {
    const std::string field = absl::StrFormat("inputs[%d]", scope.size());
    TENFOLD_RETURN_IF_ERROR(CheckName(input.name, scope, field));
    TENFOLD_RETURN_IF_ERROR(CheckShape(input.shape, field + ".shape"));
    InferredNode& declared = scope[input.name] = {.name = input.name, .shape = input.shape};
    if (input.dtype) declared.dtypes = {*input.dtype};
  }
  std::vector<InferredNode> results;
  results.reserve(nodes.size());
  for (const Node& node : nodes) {
    const std::string field = absl::StrFormat("nodes[%d]", results.size());
    TENFOLD_RETURN_IF_ERROR(CheckName(node.name, scope, field));
    absl::StatusOr<InferredNode> inferred = InferNode(node, scope, field);
    if (!inferred.ok()) {
      return InvalidField(FieldOf(inferred.status()).value(),
                          CauseOf(inferred.status()) + " (in node " + Quoted(node.name) + ")");
    }
    inferred->name = node.name;
    results.push_back(*inferred);
    scope[node.name] = *std::move(inferred);
  }
  return results;
}

}  // namespace tenfold
