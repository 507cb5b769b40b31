#include "tenfold/core/window/moving.h"

#include "absl/strings/str_cat.h"
#include "tenfold/core/window/moving_source.h"

namespace tenfold {
namespace {

absl::Status CheckMovingOp(Op op, const MovingWindow& window, const Input& input, Dims shape) {
  if (std::ranges::count(AllOps(), op) == 0) return absl::OkStatus();  // Bind refuses it.
  const std::string name(NameOf(op));
  const DType dtype = input.values.dtype();
  const bool is_exact = HasTrait(op, kInexact) ? op == Op::kProd && IsInteger(dtype)
                                               : op != Op::kL1 || !IsComplex(dtype);
  if (!is_exact) {
    return InvalidField(
        "spec.ops", absl::StrCat(name, " of ", std::string(NameOf(dtype)),
                                 " is not exact, so its bits would depend on how the windows are "
                                 "cut; windows take only exact ops, such as a sum of logarithms"));
  }
  if (!window.size && FamilyOf(op) == OpFamily::kQuantile && shape[window.axis] > kMaxWindowSize) {
    return InvalidField("cumulative.axis",
                        absl::StrCat("it has ", shape[window.axis], " indices; the limit for a ",
                                     name, " is ", kMaxWindowSize));
  }
  if (window::Method::KindOf({.dtype = dtype, .weights = RolesOf(input).weights}, op)) {
    return absl::OkStatus();
  }
  if (!window.size) {
    return InvalidField(
        "spec.ops", absl::StrCat("a cumulative ", name,
                                 " of this input would reduce each prefix "
                                 "afresh; prefixes take sums, counts, moments, and real extremes "
                                 "and quantiles without weights"));
  }
  shape.push_back(*window.size);
  return CheckShape(shape, "input");
}

}  // namespace

absl::Status PrepareMoving(MovingWindow& window, const Input& input, ReduceSpec& spec,
                           std::string_view field) {
  const std::string prefix = std::string(field) + ".";
  TENFOLD_ASSIGN_OR_RETURN(const Dims shape, engine::ShapeOf(input));
  TENFOLD_ASSIGN_OR_RETURN(window.axis,
                           NormalizeAxis(window.axis, std::ssize(shape), prefix + "axis"));
  if (window.size && (*window.size < 1 || *window.size > kMaxWindowSize)) {
    return InvalidField(
        prefix + "size",
        absl::StrCat(*window.size, " is out of range; it runs from 1 to ", kMaxWindowSize));
  }
  if (spec.axes || spec.keepdims || spec.batch_rank != 0 || spec.all_batch_axes ||
      !spec.batch_axes.empty()) {
    return InvalidField("spec.axes",
                        "the windows are the groups, so give no axes, batch axes or keepdims");
  }
  if (input.labels) {
    return InvalidField("labels",
                        "the windows are the groups; reduce their results by label instead");
  }
  for (const Op op : spec.ops) TENFOLD_RETURN_IF_ERROR(CheckMovingOp(op, window, input, shape));
  if (window.size && !spec.missing) spec.missing = {.min_count = *window.size};
  // No window is empty, though the axis may be.
  spec.axes = shape[window.axis] > 0 ? Dims{window.axis} : Dims{};
  spec.keepdims = true;
  return absl::OkStatus();
}

int64_t ReadsPerValue(const MovingWindow& window, const Plan& plan) {
  return window::Method::KindOf(plan, plan.outputs[0].op) ? 1 : *window.size;
}

Array MovingResultOf(const BoundReduction& reduction, const MovingWindow& window, size_t output,
                     ResultPart part) {
  const auto axis = static_cast<size_t>(window.axis);
  window::Windows windows = {reduction.plan, {axis}, !window.size};
  windows.plan.outputs = {reduction.plan.outputs[output]};
  windows.plan.group_size = window.size.value_or(reduction.plan.shape[axis]);
  windows.reach.after = window.center ? (windows.plan.group_size - 1) / 2 : 0;
  windows.reach.before = windows.plan.group_size - 1 - windows.reach.after;
  return graph::ResultFromParts(windows.plan.outputs[0].op, part, [&](ResultPart wanted) {
    windows.tensor.part = wanted;
    return window::MovingArray(windows, reduction.input);
  });
}

}  // namespace tenfold
