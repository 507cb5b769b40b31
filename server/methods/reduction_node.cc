// The node of nodes.h that stands for a reduction's result.
#include "absl/strings/str_cat.h"
#include "server/methods/nodes.h"
#include "server/methods/quantity.h"
#include "server/methods/reduction.h"
#include "tenfold/core/graph/rearrange.h"
#include "tenfold/core/tile/operands.h"
#include "tenfold/core/window/moving.h"

namespace tenfold::server {
namespace {

absl::StatusOr<Coarsening> DecodeCoarsening(const v1::Coarsening& given) {
  if (!v1::Coarsening::Boundary_IsValid(given.boundary())) {
    return InvalidField("coarsening.boundary",
                        absl::StrCat(static_cast<int>(given.boundary()), " is no Boundary"));
  }
  Coarsening coarsening = {.boundary = static_cast<Coarsening::Boundary>(given.boundary())};
  for (const v1::Coarsening::Window& window : given.windows())
    coarsening.windows.push_back({window.axis(), window.size()});
  return coarsening;
}

// Makes it a reduction over the axes of its windows.
absl::Status ApplyCoarsening(const v1::Coarsening& given, Reduction& reduction) {
  TENFOLD_ASSIGN_OR_RETURN(const Coarsening coarsening, DecodeCoarsening(given));
  Input& input = reduction.bound.input;
  TENFOLD_ASSIGN_OR_RETURN(input, engine::BroadcastInput(input, reduction.shape));
  TENFOLD_RETURN_IF_ERROR(Coarsen(coarsening, input, reduction.spec, "coarsening"));
  reduction.shape = input.values.shape();
  for (const int64_t axis : *reduction.spec.axes) {
    reduction.axes[axis - 1].coordinate = {};
    reduction.axes.insert(reduction.axes.begin() + axis, Axis{});
  }
  return absl::OkStatus();
}

// Nothing unless the node is rolling or cumulative. It makes the spec that of one whole line.
absl::StatusOr<std::optional<MovingWindow>> ApplyMoving(const v1::Reduction& node,
                                                        Reduction& reduction) {
  if (!node.has_rolling() && !node.has_cumulative()) return std::nullopt;
  const v1::Rolling& rolling = node.rolling();
  MovingWindow window = {node.cumulative().axis()};
  if (node.has_rolling()) window = {rolling.axis(), rolling.size(), rolling.center()};
  ReduceSpec& spec = reduction.spec;
  if (spec.missing && !node.spec().missing().has_min_count())
    spec.missing->min_count = window.size.value_or(1);
  TENFOLD_RETURN_IF_ERROR(
      PrepareMoving(window, reduction.bound.input, spec, window.size ? "rolling" : "cumulative"));
  return window;
}

absl::Status CheckWorkOfWindows(const Opener& opener, const Reduction& reduction,
                                const MovingWindow& window) {
  Dims read = reduction.shape;
  read.push_back(ReadsPerValue(window, reduction.bound.plan));
  if (read.back() == 1 || opener.only_describes()) return absl::OkStatus();
  absl::Status status = opener.CheckWork(read, "rolling.size");
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(status.message(), ", and this op reads each window in full")};
}

// A reduced axis that stays, for keepdims or for the labels, keeps its name. That of moving windows
// keeps its coordinate too.
Axes AxesOfResult(const Reduction& reduction, bool is_moving) {
  const Plan& plan = reduction.bound.plan;
  Axes axes;
  for (const int64_t from : InputAxesOf(plan)) {
    Axis& axis = axes.emplace_back(from < 0 ? Axis{} : reduction.axes[from]);
    if (from >= 0 && plan.reduced[from] && !is_moving) axis.coordinate = {};
  }
  if (reduction.groups) {
    const size_t place = LabelAxisOf(plan);
    // With keepdims, the dates' own axis may be there too.
    for (Axis& axis : axes) {
      if (axis.name == reduction.groups->name && axis.extent == 1) axis.name.clear();
    }
    axes[place] = *reduction.groups;
  }
  const OutputPlan::Axis own = plan.outputs[0].axis;
  if (own != OutputPlan::Axis::kNone)
    axes.insert(own == OutputPlan::Axis::kFirst ? axes.begin() : axes.end(), Axis{});
  return axes;
}

// What TimeReduction::Finish does to a result: `where_nat` stands in for a group that holds a NaT.
absl::StatusOr<Array> MindingNat(const Array& result, const Array& minimum,
                                 const Array& where_nat) {
  const std::array compared = {minimum, Array::Number(kNotATime)};
  TENFOLD_ASSIGN_OR_RETURN(const Array holds_nat,
                           ApplyStep("equal", compared, std::nullopt, "spec"));
  return ApplyStep("where", std::array{holds_nat, where_nat, result}, std::nullopt, "spec");
}

Array EdgesOf(const Bins& bins) {
  Tensor edges(DType::kFloat64, {std::ssize(bins.edges)});
  std::ranges::copy(bins.edges, edges.mutable_values<double>().begin());
  return Array(graph::Cast(Array(edges.view()).node(), bins.edge_dtype));
}

absl::StatusOr<ResultParts> PartsOf(const Reduction& reduction, const LogicalType& input_type,
                                    const std::optional<MovingWindow>& window) {
  const auto bound = std::make_shared<const BoundReduction>(reduction.bound);
  const auto result_of = [&](size_t output, ResultPart part = ResultPart::kValues) {
    return window ? MovingResultOf(*bound, *window, output, part) : ResultOf(bound, output, part);
  };
  const OutputPlan& output = bound->plan.outputs[0];
  const bool gives_times = input_type.is_time() && TimeReduction::GivesTimes(output.op);
  const std::optional<size_t> minimum = reduction.finish.times.minimum();
  const Axes axes = AxesOfResult(reduction, window.has_value());
  ResultParts parts;
  const auto add = [&](v1::Reduction::Part name, ResultPart part,
                       bool holds_times) -> absl::Status {
    OpenedArray& out = parts[name] = {result_of(0, part)};
    SetAxes(axes, out);
    if (holds_times) out.logical_type = input_type;
    if (!minimum || output.op == Op::kCount) return absl::OkStatus();
    const Array where_nat =
        holds_times ? Array::Number(kNotATime) : result_of(*minimum, ResultPart::kIndices);
    TENFOLD_ASSIGN_OR_RETURN(out.array, MindingNat(out.array, result_of(*minimum), where_nat));
    return absl::OkStatus();
  };
  TENFOLD_RETURN_IF_ERROR(add(v1::Reduction::PART_UNSPECIFIED, ResultPart::kValues, gives_times));
  if (output.has_index)
    TENFOLD_RETURN_IF_ERROR(add(v1::Reduction::PART_INDICES, ResultPart::kIndices, false));
  if (bound->plan.bins) parts[v1::Reduction::PART_EDGES] = {EdgesOf(*bound->plan.bins)};
  return parts;
}

// Errors name the members of the node's message.
absl::StatusOr<ResultParts> OpenResult(Opener& opener, const v1::Reduction& node,
                                       EarlierNodes earlier) {
  if (node.spec().ops_size() != 1) {
    return InvalidField("spec.ops", "a node has one op; the nodes of several share their read");
  }
  const auto operand = [&](bool is_given, int position) {
    return is_given ? &earlier[position] : nullptr;
  };
  const OpenedArray& values = earlier[node.input()];
  Reduction reduction{.shape_field = "input"};
  if (node.windows_case() != v1::Reduction::WINDOWS_NOT_SET && !node.spec().group_by().empty()) {
    return InvalidField("spec.group_by", "windows are the groups already");
  }
  TENFOLD_RETURN_IF_ERROR(DecodeReduction(node.spec(), values, reduction));
  TENFOLD_RETURN_IF_ERROR(PairOperands(opener, node.spec(),
                                       {.values = &values,
                                        .second = operand(node.has_second(), node.second()),
                                        .mask = operand(node.has_mask(), node.mask()),
                                        .weights = operand(node.has_weights(), node.weights()),
                                        .labels = operand(node.has_labels(), node.labels()),
                                        .mask_field = "mask"},
                                       reduction));
  TENFOLD_ASSIGN_OR_RETURN(const std::optional<MovingWindow> window, ApplyMoving(node, reduction));
  if (node.has_coarsening()) TENFOLD_RETURN_IF_ERROR(ApplyCoarsening(node.coarsening(), reduction));
  if (opener.only_describes()) {
    if (node.has_labels() && !reduction.spec.groups) {
      return InvalidField("spec.groups", "the result's shape depends on it, so give it");
    }
    if (auto& bins = reduction.spec.bins; bins && bins->edges.empty() && !bins->range)
      bins->range = {0, 1};
    if (auto& labels = reduction.bound.input.labels) {
      // The stand-in labels are all missing, so none is out of range, even if there are no groups.
      TENFOLD_ASSIGN_OR_RETURN(
          labels, WithMask(Placeholder(labels->dtype(), labels->shape()),
                           Array(graph::Filled(int64_t{1}, DType::kBool, {})), "labels"));
    }
  } else {
    if (node.has_coarsening()) {  // Padding counts too.
      TENFOLD_RETURN_IF_ERROR(opener.CheckWork(reduction.shape, "coarsening.windows",
                                               node.has_second() || node.has_weights()));
    }
    opener.scope().elements = SaturatingAdd(opener.scope().elements, reduction.elements());
  }
  TENFOLD_RETURN_IF_ERROR(MakePlanFor(opener, reduction));
  if (window) TENFOLD_RETURN_IF_ERROR(CheckWorkOfWindows(opener, reduction, *window));
  TENFOLD_ASSIGN_OR_RETURN(ResultParts parts, PartsOf(reduction, values.logical_type, window));
  if (KeepsQuantity(reduction.bound))
    parts[v1::Reduction::PART_UNSPECIFIED].attrs_json = QuantityOfStatistic(values);
  return parts;
}

}  // namespace

absl::StatusOr<ResultParts> OpenNode(Opener& opener, const v1::Reduction& reduction,
                                     EarlierNodes earlier, const std::string& field) {
  absl::StatusOr<ResultParts> parts = OpenResult(opener, reduction, earlier);
  return parts.ok() ? parts : Within(field + ".", parts.status());
}

}  // namespace tenfold::server
