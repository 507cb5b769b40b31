#include "tenfold/proto/inference.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "tenfold/proto/spec.h"

namespace tenfold::proto {
namespace {

absl::StatusOr<Node> DecodeNode(const v1::Node& node, const std::string& field) {
  Node out{.name = node.name(),
           .inputs = {node.inputs().begin(), node.inputs().end()},
           .weights = node.weights(),
           .labels = node.labels()};
  if (node.has_named()) {
    NamedOp& named = out.op.emplace<NamedOp>();
    named.name = node.named().op();
    if (node.named().has_axis()) named.axis = node.named().axis();
  } else if (node.has_view()) {
    TENFOLD_ASSIGN_OR_RETURN(out.op, DecodeView(node.view(), field + ".view"));
  } else if (node.has_reduce()) {
    if (!node.reduce().axis_names().empty()) {
      return InvalidField(field + ".reduce.axis_names",
                          "declared inputs have no names for their axes; use axes");
    }
    TENFOLD_ASSIGN_OR_RETURN(out.op, DecodeSpec(node.reduce(), field + ".reduce"));
  } else {
    return InvalidField(field, "it has no kind; set named, view or reduce");
  }
  return out;
}

}  // namespace

v1::InferShapesRequest EncodeGraph(std::span<const DeclaredInput> inputs,
                                   std::span<const Node> nodes) {
  v1::InferShapesRequest out;
  for (const DeclaredInput& input : inputs) {
    v1::DeclaredInput& encoded = *out.add_inputs();
    encoded.set_name(input.name);
    if (input.dtype) encoded.set_dtype(EncodeDType(*input.dtype));
    EncodeDims(input.shape, *encoded.mutable_shape());
  }
  for (const Node& node : nodes) {
    v1::Node& encoded = *out.add_nodes();
    encoded.set_name(node.name);
    encoded.set_weights(node.weights);
    encoded.set_labels(node.labels);
    for (const std::string& input : node.inputs) encoded.add_inputs(input);
    if (const auto* named = std::get_if<NamedOp>(&node.op)) {
      encoded.mutable_named()->set_op(named->name);
      if (named->axis) encoded.mutable_named()->set_axis(*named->axis);
    } else if (const auto* view = std::get_if<View>(&node.op)) {
      *encoded.mutable_view() = EncodeView(*view);
    } else {
      *encoded.mutable_reduce() = EncodeSpec(std::get<ReduceSpec>(node.op));
    }
  }
  return out;
}

absl::StatusOr<Graph> DecodeGraph(const v1::InferShapesRequest& request) {
  // A decoded node is a hundred times the size of the least encoded one, so count them first.
  for (const auto& [field, size] :
       {std::pair("inputs", request.inputs_size()), std::pair("nodes", request.nodes_size())}) {
    if (size <= kMaxInferenceNodes) continue;
    return InvalidField(field,
                        absl::StrCat(size, " are too many; the limit is ", kMaxInferenceNodes));
  }
  Graph out;
  for (const v1::DeclaredInput& input : request.inputs()) {
    const std::string field = absl::StrCat("inputs[", out.inputs.size(), "].dtype");
    out.inputs.push_back({.name = input.name(), .shape = DecodeDims(input.shape())});
    if (input.dtype() == v1::DTYPE_UNSPECIFIED) continue;
    TENFOLD_ASSIGN_OR_RETURN(out.inputs.back().dtype, DecodeDType(input.dtype(), field));
  }
  for (const v1::Node& node : request.nodes()) {
    const std::string field = absl::StrCat("nodes[", out.nodes.size(), "]");
    TENFOLD_ASSIGN_OR_RETURN(out.nodes.emplace_back(), DecodeNode(node, field));
  }
  return out;
}

v1::InferShapesResponse EncodeInferred(std::span<const InferredNode> nodes) {
  v1::InferShapesResponse out;
  for (const InferredNode& node : nodes) {
    v1::InferredNode& encoded = *out.add_nodes();
    encoded.set_name(node.name);
    EncodeDims(node.shape, *encoded.mutable_shape());
    for (const DType dtype : node.dtypes) encoded.add_dtypes(EncodeDType(dtype));
    encoded.set_batch_rank(node.batch_rank);
  }
  return out;
}

absl::StatusOr<std::vector<InferredNode>> DecodeInferred(const v1::InferShapesResponse& response) {
  std::vector<InferredNode> out;
  for (const v1::InferredNode& node : response.nodes()) {
    out.push_back(
        {.name = node.name(), .shape = DecodeDims(node.shape()), .batch_rank = node.batch_rank()});
    for (const int dtype : node.dtypes()) {
      TENFOLD_ASSIGN_OR_RETURN(out.back().dtypes.emplace_back(),
                               DecodeDType(dtype, "nodes.dtypes"));
    }
  }
  return out;
}

}  // namespace tenfold::proto
