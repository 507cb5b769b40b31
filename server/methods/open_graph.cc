// Opener::OpenGraph. It opens a request's nodes in order, and each distinct one once: common
// subexpression elimination by value numbering. Each input of a node is replaced by the position of
// the first node that equals that input, and the serialized result is the key in a hash map.
#include <algorithm>
#include <numeric>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "server/methods/blocking.h"
#include "server/methods/coordinates.h"
#include "server/methods/nodes.h"
#include "server/methods/opener.h"
#include "server/methods/quantity.h"
#include "tenfold/core/graph/evaluation.h"
#include "tenfold/core/graph/key_index.h"
#include "tenfold/core/graph/node.h"
#include "tenfold/proto/graph.h"
#include "tenfold/proto/spec.h"

namespace tenfold::server {
namespace {

using GraphNode = v1::Expression::Node;

// About what each tensor and kernel of an array takes. A view copies them all.
constexpr int64_t kBytesPerKernel = 512;
// What the planner keeps for a reduction, beside its states and its result.
constexpr int64_t kBytesPerReductionNode = 16 * kKiB;
// What a request is charged for being parsed covers this many plain steps.
constexpr int kUnchargedNodes = 256;

// A node as it is to be opened.
struct Distinct {
  int first = 0;  // The position of the first that equals it.
  int depth = 1;
  int users = 0;            // The distinct nodes that it is an input of.
  std::vector<int> inputs;  // Each one's `first`.
  std::string reduction;    // For a reduction, the same for all the parts of its result.
};

std::string FieldOfNode(const std::string& field, int position, const GraphNode& node) {
  const std::string kind = proto::NameOfKind(node);
  return absl::StrCat(field, ".nodes[", position, "]", kind.empty() ? "" : ".", kind);
}

absl::StatusOr<std::vector<Distinct>> FindDistinct(const v1::Expression& graph,
                                                   const std::string& field) {
  std::vector<Distinct> all(graph.nodes_size());
  absl::flat_hash_map<std::string, int> firsts;
  for (int position = 0; position < graph.nodes_size(); ++position) {
    Distinct& distinct = all[position];
    GraphNode node = graph.nodes(position);
    const auto first_of = [&](int input, const std::string& name) -> absl::StatusOr<int> {
      if (input < 0 || input >= position) {
        return InvalidField(FieldOfNode(field, position, node) + "." + name,
                            absl::StrCat(input, " is not the position of an earlier node"));
      }
      distinct.depth = std::max(distinct.depth, all[input].depth + 1);
      return distinct.inputs.emplace_back(all[input].first);
    };
    TENFOLD_RETURN_IF_ERROR(proto::MapInputs(node, first_of));
    if (distinct.depth > kMaxGraphDepth) {
      return InvalidField(FieldOfNode(field, position, node),
                          absl::StrCat("it ends a chain of more than ", kMaxGraphDepth,
                                       " nodes, which is the limit"));
    }
    distinct.first = firsts.try_emplace(node.SerializeAsString(), position).first->second;
    if (distinct.first == position) {
      for (const int input : std::set(distinct.inputs.begin(), distinct.inputs.end()))
        ++all[input].users;
    }
    if (!node.has_reduction()) continue;
    node.mutable_reduction()->clear_part();
    distinct.reduction = node.SerializeAsString();
  }
  return all;
}

int64_t KernelBytes(const Array& array) {
  int64_t kernels = 0;
  graph::ForEachNode({&array.node(), 1}, [&](const graph::NodePtr&) { ++kernels; });
  return kernels * kBytesPerKernel;
}

// What two nodes need of an input that they share.
std::vector<NeededIndices> NeededByBoth(const std::vector<NeededIndices>& some,
                                        std::span<const NeededIndices> others) {
  std::vector<NeededIndices> both;
  for (const NeededIndices& one : some) {
    const auto other = std::ranges::find(others, one.name, &NeededIndices::name);
    if (other == others.end() || other->extent != one.extent) continue;
    const auto ends = [](const source::IndexRange& range) {
      return std::minmax(
          {range.first, range.first + std::max<int64_t>(range.count - 1, 0) * range.step});
    };
    const auto [a, b] = std::pair(one.indices, other->indices);
    const int64_t first = std::min(ends(a).first, ends(b).first);
    const int64_t last = std::max(ends(a).second, ends(b).second);
    const bool are_equal = a.first == b.first && a.count == b.count && a.step == b.step;
    both.push_back(
        {one.name, one.extent, are_equal ? a : source::IndexRange{first, last + 1 - first}});
  }
  return both;
}

// Whether each element comes from those of its inputs at the same indices.
bool IsElementwise(const GraphNode& node) {
  return node.has_step() && !graph::TakesList(node.step().function());
}

bool HasOnlySteps(const v1::Expression& graph) {
  return std::ranges::all_of(graph.nodes(), [](const GraphNode& node) {
    return node.has_operand() || node.has_scalar() || IsElementwise(node);
  });
}

}  // namespace

// Steps pass on what is needed of them, and views what they show. Any other node needs all of its
// inputs.
absl::StatusOr<std::vector<std::vector<NeededIndices>>> Opener::FindNeeds(
    const v1::Expression& graph, const std::string& field, std::span<const int> outputs,
    std::span<const NeededIndices> needed) {
  std::vector<std::vector<NeededIndices>> needs(graph.nodes_size());
  if (is_describing_ || !(survey_ || HasOpenedJoin(graph))) return needs;
  if (HasOnlySteps(graph))
    return std::vector(needs.size(), std::vector(needed.begin(), needed.end()));

  std::vector<int> all(graph.nodes_size());
  std::iota(all.begin(), all.end(), 0);
  const JobTotals totals = job_;
  is_describing_ = true;
  const absl::StatusOr<std::vector<OpenedArray>> described = OpenGraph(graph, field, all);
  is_describing_ = false;
  job_ = totals;
  if (!described.ok()) return needs;  // Opening it in earnest gives the error, or finds a way.

  TENFOLD_ASSIGN_OR_RETURN(const std::vector<Distinct> distinct, FindDistinct(graph, field));
  std::vector<bool> is_used(needs.size());
  const auto add = [&](int position, std::span<const NeededIndices> more) {
    needs[position] = is_used[position] ? NeededByBoth(needs[position], more)
                                        : std::vector(more.begin(), more.end());
    is_used[position] = true;
  };
  for (const int output : outputs) add(distinct[output].first, needed);
  for (int position = graph.nodes_size(); position-- > 0;) {
    if (distinct[position].first != position) continue;
    const GraphNode& node = graph.nodes(position);
    std::vector<NeededIndices> of_inputs =
        IsElementwise(node) ? needs[position] : std::vector<NeededIndices>();
    if (node.has_viewed()) {
      const OpenedArray& input = (*described)[node.viewed().input()];
      TENFOLD_ASSIGN_OR_RETURN(const std::vector<AxisRange> ranges,
                               RangesRead(input, node.viewed().views(), needs[position], field));
      of_inputs = ByName(input, ranges);
    } else if (node.has_select()) {
      const OpenedArray& input = (*described)[node.select().input()];
      TENFOLD_ASSIGN_OR_RETURN(
          const PickedIndices all,
          Locate(AxesOf(input), node.select().selectors(), scope_.memory, field));
      std::vector<AxisRange> ranges;
      for (const v1::Picked& picked : all) {
        if (picked.indices().empty())
          ranges.push_back({static_cast<size_t>(picked.axis()), {picked.start(), picked.count()}});
      }
      of_inputs = ByName(input, ranges);
    }
    for (const int input : distinct[position].inputs) add(input, of_inputs);
  }
  return needs;
}

absl::StatusOr<std::vector<OpenedArray>> Opener::OpenGraph(const v1::Expression& graph,
                                                           const std::string& field,
                                                           std::span<const int> outputs,
                                                           std::span<const NeededIndices> needed) {
  TENFOLD_RETURN_IF_ERROR(CheckCount(graph.nodes_size(), kMaxGraphNodes, field + ".nodes"));
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<Distinct> distinct, FindDistinct(graph, field));
  expects_coordinates_ |= std::ranges::any_of(graph.nodes(), [](const GraphNode& node) {
    return node.has_select() || ReadsCoordinates(node.reduction().spec());
  });
  TENFOLD_ASSIGN_OR_RETURN(const auto needs, FindNeeds(graph, field, outputs, needed));
  std::vector<OpenedArray> nodes;
  std::map<std::string, ResultParts> results;

  const auto open_reduction = [&](const v1::Reduction& reduction,
                                  const std::string& name) -> absl::StatusOr<OpenedArray> {
    const auto [known, is_new] = results.try_emplace(distinct[nodes.size()].reduction);
    if (is_new) {
      TENFOLD_RETURN_IF_ERROR(scope_.memory.GrowNow(kBytesPerReductionNode));
      TENFOLD_ASSIGN_OR_RETURN(known->second, OpenNode(*this, reduction, nodes, name));
    }
    const auto part = known->second.find(reduction.part());
    if (part == known->second.end())
      return InvalidField(name + ".part", "the op's result has no such tensor");
    return part->second;
  };
  const auto open = [&](const GraphNode& node,
                        const std::string& name) -> absl::StatusOr<OpenedArray> {
    switch (node.kind_case()) {
      case GraphNode::kOperand:
        return OpenViewed(node.operand(), name + ".", needs[nodes.size()]);
      case GraphNode::kScalar: {
        TENFOLD_ASSIGN_OR_RETURN(const Scalar number, proto::DecodeScalar(node.scalar(), name));
        return OpenedArray{Array::Number(number)};
      }
      case GraphNode::kStep:
        ++job_.reads_and_steps;
        return OpenNode(*this, node.step(), nodes, name);
      case GraphNode::kViewed:
        return ApplyViews(nodes[node.viewed().input()], node.viewed().views(), name + ".");
      case GraphNode::kJoin:
        return OpenNode(*this, node.join(), nodes, name);
      case GraphNode::kTake:
        return OpenNode(*this, node.take(), nodes, name);
      case GraphNode::kSelect:
        return OpenNode(*this, node.select(), nodes, name);
      case GraphNode::kPad:
        return OpenNode(*this, node.pad(), nodes, name);
      case GraphNode::kShift:
        return OpenNode(node.shift(), nodes, name);
      case GraphNode::kDiff:
        return OpenNode(node.diff(), nodes, name);
      case GraphNode::kReduction:
        return open_reduction(node.reduction(), name);
      case GraphNode::kPlaceholder:
        return OpenNode(*this, node.placeholder(), name);
      case GraphNode::KIND_NOT_SET:
        break;
    }
    return InvalidField(name, "it has no kind; set operand, scalar, step, reduction or another");
  };

  const bool has_only_steps = HasOnlySteps(graph);
  std::vector<bool> is_wanted(distinct.size());
  for (const int output : outputs) is_wanted[distinct[output].first] = true;
  for (int position = 0; position < graph.nodes_size(); ++position) {
    if (distinct[position].first != position) {
      nodes.push_back(nodes[distinct[position].first]);
      continue;
    }
    const GraphNode& node = graph.nodes(position);
    const std::string name = FieldOfNode(field, position, node);
    // Any node but a step or a view may hold copies of its inputs' kernels, which are not its own.
    if (!node.has_step() && !node.has_viewed()) {
      for (const int input : distinct[position].inputs)
        TENFOLD_RETURN_IF_ERROR(scope_.memory.GrowNow(KernelBytes(nodes[input].array)));
    }
    TENFOLD_ASSIGN_OR_RETURN(OpenedArray opened, open(node, name));
    if (distinct[position].users > 1)
      opened.array = Array(graph::CheckpointedIfCostly(opened.array.node()));
    if (node.kind_case() > GraphNode::kStep || position >= kUnchargedNodes) {
      TENFOLD_RETURN_IF_ERROR(scope_.check_stop());
      TENFOLD_RETURN_IF_ERROR(CheckNesting(opened.array, name));
      TENFOLD_RETURN_IF_ERROR(scope_.memory.GrowNow(KernelBytes(opened.array)));
      job_.is_slow = true;
    }
    // Attributes may be megabytes, so an inner node keeps only those that others may pass on.
    if (!is_wanted[position]) {
      std::string kept = has_only_steps ? "" : QuantityOf(opened);
      opened.attrs_json.swap(kept);
    }
    nodes.push_back(std::move(opened));
  }
  std::vector<OpenedArray> wanted;
  wanted.reserve(outputs.size());
  for (const int output : outputs) {
    TENFOLD_RETURN_IF_ERROR(outputs.size() > 1 ? ChargeDescription(nodes[output])
                                               : absl::OkStatus());
    wanted.push_back(nodes[output]);
  }
  return wanted;
}

}  // namespace tenfold::server
