#include "tenfold/core/plan/inference.h"

#include <map>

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

absl::StatusOr<InferredNode> InferReduction(const ReduceSpec& spec, const InferredNode& input,
                                            const std::string& field) {
  if (input.dtypes.empty()) {
    return InvalidField(field + ".inputs[0]",
                        "the dtype of " + Quoted(input.name) +
                            " is not known; a reduction needs it declared, or settled by inputs "
                            "of one dtype");
  }
  const absl::StatusOr<Plan> plan = MakePlan(spec, input.dtypes[0], input.shape);
  if (!plan.ok()) {
    const std::string member = FieldOf(plan.status()).value();
    return InvalidField(field + ".reduce" + member.substr(member.find('.')),
                        CauseOf(plan.status()));
  }
  InferredNode node{.shape = plan->result_shape, .batch_rank = plan->result_batch_rank};
  for (const OutputPlan& output : plan->outputs) node.dtypes.push_back(output.dtype);
  return node;
}

absl::StatusOr<InferredNode> InferNode(const Node& node, const Scope& scope,
                                       const std::string& field) {
  std::vector<const InferredNode*> inputs;
  for (const std::string& name : node.inputs) {
    const auto found = scope.find(name);
    if (found == scope.end()) {
      return InvalidField(absl::StrFormat("%s.inputs[%d]", field, inputs.size()),
                          Quoted(name) + " is unknown; name a declared input or an earlier node");
    }
    inputs.push_back(&found->second);
  }
  if (const auto* op = std::get_if<NamedOp>(&node.op)) return InferNamedOp(*op, inputs, field);
  if (inputs.size() != 1) {
    return InvalidField(
        field + ".inputs",
        absl::StrFormat("got %d inputs; a view or a reduction takes 1", inputs.size()));
  }
  const InferredNode& input = *inputs[0];
  if (const auto* spec = std::get_if<ReduceSpec>(&node.op)) {
    return InferReduction(*spec, input, field);
  }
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
