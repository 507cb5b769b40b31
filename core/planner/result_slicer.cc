#include "tenfold/core/planner/result_slicer.h"

#include "tenfold/core/graph/reduced.h"
#include "tenfold/core/graph/selection.h"
#include "tenfold/core/tile/operands.h"

namespace tenfold::planner {
namespace {

// An index counts over the whole of the reduced axes. `first` and `last` need only the order.
bool GivesIndices(const OutputPlan& output) {
  return NeedsIndices(output.op) && !HasTrait(output.op, kOrdered);
}

bool CountsRuns(const OutputPlan& output) { return FamilyOf(output.op) == OpFamily::kRun; }

}  // namespace

ResultSlicer::ResultSlicer(std::shared_ptr<const BoundReduction> whole) : whole_(std::move(whole)) {
  constexpr int64_t kMostIndices = int64_t{1} << 21;
  const Plan& plan = whole_->plan;
  if (!plan.labels || ElementCount(plan.shape) == 0) return;
  const engine::Program program(plan, /*only_finishes=*/true);
  const absl::StatusOr<engine::Operands> operands = engine::OperandsOf(program, whole_->input);
  if (std::ranges::any_of(plan.outputs, GivesIndices) || !operands.ok()) return;
  const graph::NodePtr& codes = operands->nodes[engine::Operands::kLabels];
  const std::optional<size_t> axis = AxisLabels::AxisOf(codes);
  if (!axis || !plan.reduced[*axis] || plan.shape[*axis] > kMostIndices) return;
  labels_ = AxisLabels::Read(codes, *axis, *plan.labels, plan.wrap);
  if (labels_ == nullptr) return;
  // Without the indices that lie between them, two stretches of one label would be one run.
  if (!labels_->are_runs() && std::ranges::any_of(plan.outputs, CountsRuns)) {
    labels_ = nullptr;
    return;
  }
  by_label_ = OrderByLabel(labels_->codes());
}

graph::Box ResultSlicer::Widened(graph::Box box) const {
  const Plan& plan = whole_->plan;
  box.steps.resize(box.shape.size(), 1);
  if (!plan.labels) return box;
  const size_t axis = LabelAxisOf(plan);
  box.shape[axis] = labels_ != nullptr ? box.last(axis) - box.origin[axis] + 1 : *plan.labels;
  if (labels_ == nullptr) box.origin[axis] = 0;
  box.steps[axis] = 1;
  return box;
}

BoundReduction ResultSlicer::Slice(const graph::Box& box) const {
  const Plan& whole = whole_->plan;
  const size_t rank = whole.shape.size();
  graph::Box part = {Dims(rank, 0), whole.shape, Dims(rank, 1)};
  const Dims axes = InputAxesOf(whole);
  for (size_t at = 0; at < axes.size(); ++at) {
    if (axes[at] < 0 || whole.reduced[axes[at]]) continue;
    part.origin[axes[at]] = box.origin[at];
    part.shape[axes[at]] = box.shape[at];
    part.steps[axes[at]] = box.step(at);
  }
  BoundReduction slice = {whole};
  Plan& plan = slice.plan;
  plan.result_shape = box.shape;
  if (plan.labels) plan.labels = box.shape[LabelAxisOf(whole)];

  graph::Nodes nodes = graph::Reduced::NodesOf(whole_->input);
  if (plan.labels == whole.labels) {
    nodes = graph::Slice(nodes, part);
  } else {
    const size_t axis = labels_->axis();
    const int64_t first = box.origin[LabelAxisOf(whole)];
    const auto code = [this](int64_t index) {
      return int64_t{static_cast<uint32_t>(std::max(labels_->codes()[index], -1))};
    };
    std::vector<int64_t> indices(
        std::ranges::lower_bound(by_label_, first, {}, code),
        std::ranges::lower_bound(by_label_, first + *plan.labels, {}, code));
    std::ranges::sort(indices);
    std::vector<int32_t> codes;
    codes.reserve(indices.size());
    for (const int64_t index : indices) codes.push_back(static_cast<int32_t>(code(index) - first));
    const bool is_one_run =
        indices.empty() || indices.back() - indices[0] + 1 == std::ssize(indices);
    if (is_one_run) {
      part.origin[axis] = indices.empty() ? 0 : indices[0];
      part.shape[axis] = std::ssize(indices);
    }
    nodes.pop_back();
    nodes = graph::Slice(nodes, part);
    for (graph::NodePtr& node : nodes) {
      if (!is_one_run) node = graph::Selected(node, {{static_cast<int64_t>(axis)}, {indices}});
    }
    nodes.push_back(CodesAlong(axis, std::move(codes), nodes[0]->shape));
  }
  slice.input = graph::Reduced::WithNodes(whole_->input, nodes);
  plan.shape = nodes[0]->shape;
  plan.group_count = ElementCount(box.shape);
  plan.group_size = 1;
  for (size_t axis = 0; axis < rank; ++axis)
    plan.group_size *= plan.reduced[axis] ? plan.shape[axis] : 1;
  return slice;
}

}  // namespace tenfold::planner
