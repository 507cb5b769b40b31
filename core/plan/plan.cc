#include "tenfold/core/plan/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "tenfold/core/plan/missing.h"
#include "tenfold/core/plan/order.h"
#include "tenfold/core/tensor/float_modes.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

bool IsKnown(DType dtype) {
  return std::ranges::find(kDTypes, dtype, &DTypeInfo::dtype) != kDTypes.end();
}

absl::Status UnknownDType(DType dtype, std::string_view field) {
  return InvalidField(field, absl::StrFormat("dtype %d is unknown; dtypes run from 1 to %d",
                                             static_cast<int>(dtype), kDTypes.size()));
}

// Whether the op is a quantile whose value is always one of the elements.
bool PicksAnElement(Op op, const Plan& plan) {
  if (op != Op::kQuantile) return false;
  using enum QuantileMethod;
  const QuantileMethod method = plan.quantiles->method;
  return method == kLower || method == kHigher || method == kNearest || method == kInvertedCdf ||
         method == kClosestObservation;
}

// The dtype that the op's rule starts from: the input's, promoted with what else the op reads.
DType PromotedDType(Op op, const Plan& plan) {
  if (FamilyOf(op) == OpFamily::kHistogram) return plan.weights.value_or(DType::kInt64);
  DType dtype = plan.dtype;
  if (HasTrait(op, kPair)) dtype = Promote(dtype, *plan.second);
  if (plan.weights && HasTrait(op, kWeighted)) dtype = Promote(dtype, *plan.weights);
  return HasTrait(op, kAtLeastFloat32) && IsFloat(dtype) ? Promote(dtype, DType::kFloat32) : dtype;
}

DType NaturalDType(Op op, const Plan& plan) {
  const DType input = PromotedDType(op, plan);
  const DType total = KindOf(input) == DTypeKind::kUnsigned ? DType::kUint64 : DType::kInt64;
  switch (FamilyOf(op)) {
    case OpFamily::kTotal:
    case OpFamily::kHistogram:
      return IsInteger(input) ? total : input;
    case OpFamily::kMagnitudeTotal:
      return IsInteger(input) ? total : RealPartOf(input);
    case OpFamily::kMean:
      return IsInteger(input) ? DType::kFloat64 : input;
    case OpFamily::kSpread:
    case OpFamily::kLogarithm:
      return IsInteger(input) ? DType::kFloat64 : RealPartOf(input);
    case OpFamily::kQuantile:
      if (PicksAnElement(op, plan)) return plan.dtype;
      return IsInteger(input) ? DType::kFloat64 : input;
    case OpFamily::kExtreme:
    case OpFamily::kExtremeWithIndex:
    case OpFamily::kTop:
    case OpFamily::kEnd:
    case OpFamily::kMode:
      return input;
    case OpFamily::kLogical:
      return DType::kBool;
    case OpFamily::kIndex:
    case OpFamily::kCount:
    case OpFamily::kRun:
      break;
  }
  return DType::kInt64;
}

// Whether the op's value is known well enough to be rounded to the right integer.
bool HasExactInteger(Op op, DType input) {
  if (FamilyOf(op) == OpFamily::kLogarithm) return false;
  if (op == Op::kL1) return !IsComplex(input);
  return IsInteger(input) || !HasTrait(op, kInexact);
}

absl::Status CheckOp(const ReduceSpec& spec, size_t index, const Plan& plan) {
  const Op op = spec.ops[index];
  const auto refuse = [index](const std::string& cause) {
    return InvalidField(absl::StrFormat("spec.ops[%d]", index), cause);
  };
  if (std::ranges::find(AllOps(), op) == AllOps().end()) {
    return refuse(absl::StrFormat("op %d is unknown; ops run from 1 to %d", static_cast<int>(op),
                                  AllOps().size()));
  }
  const std::string name(NameOf(op));
  if (std::ranges::count(std::span(spec.ops).first(index), op) != 0) {
    return refuse(name + " is repeated; give each op once");
  }
  if (HasTrait(op, kRealOnly) && IsComplex(plan.dtype)) {
    return refuse(absl::StrFormat("%s needs real input, not %s", name, NameOf(plan.dtype)));
  }
  if (HasTrait(op, kPair) && !plan.second) return refuse(name + " needs a second input");
  if (plan.weights && !HasTrait(op, kWeighted) && !HasTrait(op, kIgnoresWeights)) {
    return refuse(name + " has no weighted form; ask for it in a request without weights");
  }
  return absl::OkStatus();
}

absl::StatusOr<OutputPlan> PlanOutput(const ReduceSpec& spec, Op op, const Plan& plan) {
  const DType natural = NaturalDType(op, plan);
  const auto is_index = [](Op other) { return FamilyOf(other) == OpFamily::kIndex; };
  DType dtype = spec.dtype.value_or(natural);
  const auto refuse_dtype = [&](const char* allowed) {
    return InvalidField("spec.dtype", absl::StrFormat("%s cannot hold the result of %s; give %s",
                                                      NameOf(dtype), NameOf(op), allowed));
  };
  if (is_index(op) && !IsInteger(dtype)) {
    if (std::ranges::all_of(spec.ops, is_index)) return refuse_dtype("an integer dtype");
    dtype = natural;
  }
  if (IsComplex(natural) && !IsComplex(dtype)) return refuse_dtype("a complex dtype");
  if (IsInteger(dtype) && !HasExactInteger(op, plan.dtype)) {
    return InvalidField(
        "spec.dtype", absl::StrFormat("%s of %s input cannot give an exact %s; give a float dtype",
                                      NameOf(op), NameOf(plan.dtype), NameOf(dtype)));
  }
  OutputPlan output{op, dtype, FamilyOf(op) == OpFamily::kExtremeWithIndex};
  ShapeOrderStatistic(plan, output);
  return output;
}

absl::Status PlanRoles(const ReduceSpec& spec, const Roles& roles, Plan& plan) {
  for (const auto& [field, dtype] :
       {std::pair("second", roles.second), std::pair("weights", roles.weights)}) {
    if (dtype && !IsKnown(*dtype)) return UnknownDType(*dtype, field);
    if (dtype && IsComplex(*dtype)) {
      return InvalidField(field, absl::StrFormat("it is %s; it must be real", NameOf(*dtype)));
    }
  }
  // The plan holds them in the first input's dtype, where they may have been rounded.
  const auto& missing = spec.missing;
  if (roles.second.value_or(plan.dtype) != plan.dtype && missing &&
      (!missing->fill_values.empty() || missing->valid_min || missing->valid_max)) {
    return InvalidField("spec.missing",
                        absl::StrFormat("fill values and bounds apply to both inputs, which are %s "
                                        "and %s; give them one dtype, or each its own mask",
                                        NameOf(plan.dtype), NameOf(*roles.second)));
  }
  plan.second = roles.second;
  plan.weights = roles.weights;
  if (!roles.labels) {
    return spec.groups ? InvalidField("spec.groups", "it would be unused; there are no labels")
                       : absl::OkStatus();
  }
  if (!IsInteger(*roles.labels)) {
    return InvalidField("labels", absl::StrFormat("they are %s; labels must be integer codes",
                                                  NameOf(*roles.labels)));
  }
  if (!spec.groups) {
    return InvalidField("spec.groups", "the labels cannot be read ahead here; give their number");
  }
  if (*spec.groups < 0 || *spec.groups > kMaxLabels) {
    return InvalidField("spec.groups", absl::StrFormat("%d is out of range; it runs from 0 to %d",
                                                       *spec.groups, kMaxLabels));
  }
  plan.labels = spec.groups;
  return absl::OkStatus();
}

// Marks `axes`, which number the `rank` axes from `first` on.
absl::Status MarkAxes(const Dims& axes, int64_t first, int64_t rank, const char* field,
                      Plan& plan) {
  for (size_t index = 0; index < axes.size(); ++index) {
    const std::string entry = absl::StrFormat("%s[%d]", field, index);
    TENFOLD_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axes[index], rank, entry));
    if (plan.reduced[first + axis]) {
      return InvalidField(entry, absl::StrFormat("axis %d is repeated for rank %d; give each axis "
                                                 "once",
                                                 axes[index], rank));
    }
    plan.reduced.set(first + axis);
  }
  return absl::OkStatus();
}

absl::Status PlanAxes(const ReduceSpec& spec, Plan& plan) {
  const int64_t rank = std::ssize(plan.shape);
  const int64_t batch = spec.batch_rank;
  if (batch < 0 || batch > rank) {
    return InvalidField(
        "spec.batch_rank",
        absl::StrFormat("%d is out of range for rank %d; it runs from 0 to %d", batch, rank, rank));
  }
  if (spec.all_batch_axes && !spec.batch_axes.empty()) {
    return InvalidField("spec.batch_axes", "all_batch_axes is set too; give one or the other");
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    plan.reduced[axis] = axis < batch ? spec.all_batch_axes : !spec.axes.has_value();
  }
  if (spec.axes) {
    TENFOLD_RETURN_IF_ERROR(MarkAxes(*spec.axes, batch, rank - batch, "spec.axes", plan));
  }
  TENFOLD_RETURN_IF_ERROR(MarkAxes(spec.batch_axes, 0, batch, "spec.batch_axes", plan));

  plan.batch_rank = batch;
  plan.group_size = 1;
  bool labels_to_place = plan.labels.has_value();
  for (int64_t axis = 0; axis < rank; ++axis) {
    int64_t extent = plan.shape[axis];
    if (plan.reduced[axis]) {
      plan.group_size *= extent;
      if (!labels_to_place && !plan.keepdims) continue;
      extent = std::exchange(labels_to_place, false) ? *plan.labels : 1;
    }
    plan.result_shape.push_back(extent);
    if (axis < batch) ++plan.result_batch_rank;
  }
  if (labels_to_place) plan.result_shape.push_back(*plan.labels);
  TENFOLD_RETURN_IF_ERROR(CheckShape(plan.result_shape, "spec.groups"));
  plan.group_count = ElementCount(plan.result_shape);
  return absl::OkStatus();
}

absl::Status PlanInitial(const Scalar& initial, Plan& plan) {
  const auto takes_initial = [](OutputPlan out) { return FamilyOf(out.op) == OpFamily::kExtreme; };
  if (std::ranges::none_of(plan.outputs, takes_initial)) {
    return InvalidField("spec.initial",
                        FormatScalar(initial) + " would be unused; only min and max take it");
  }
  TENFOLD_ASSIGN_OR_RETURN(plan.initial, PlanElement(initial, plan.dtype, "spec.initial"));
  return absl::OkStatus();
}

absl::Status PlanRuns(const ReduceSpec& spec, Plan& plan) {
  int long_axes = 0;
  for (size_t axis = 0; axis < plan.shape.size(); ++axis) {
    long_axes += plan.reduced[axis] && plan.shape[axis] != 1 ? 1 : 0;
  }
  for (const Op op : spec.ops) {
    if (FamilyOf(op) != OpFamily::kRun || long_axes <= 1) continue;
    return InvalidField("spec.axes",
                        absl::StrFormat("%d axes are reduced, and %s follows runs along one; name "
                                        "that axis, or reshape the input",
                                        long_axes, NameOf(op)));
  }
  if (!spec.min_length) return absl::OkStatus();
  if (std::ranges::count(spec.ops, Op::kCountRuns) == 0) {
    return InvalidField("spec.min_length", "it would be unused; only count_runs takes it");
  }
  if (*spec.min_length < 1) {
    return InvalidField("spec.min_length",
                        absl::StrFormat("%d is out of range; give 1 or more", *spec.min_length));
  }
  plan.min_length = *spec.min_length;
  return absl::OkStatus();
}

// Refuses a plan that could ask an op for the value of an empty group when it has none.
absl::Status CheckEmptyGroups(const Plan& plan) {
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    const Op op = plan.outputs[index].op;
    const OpFamily family = FamilyOf(op);
    const bool lacks_initial = family == OpFamily::kExtreme && !plan.initial;
    const bool picks = family == OpFamily::kIndex || family == OpFamily::kExtremeWithIndex ||
                       family == OpFamily::kEnd || HasTrait(op, kWholeGroups);
    if (!lacks_initial && !picks) continue;
    if (plan.missing && plan.missing->min_count == 0) {
      return InvalidField(
          "spec.missing.min_count",
          absl::StrFormat("0 allows empty groups, for which %s has no value; give 1 or more%s",
                          NameOf(op), lacks_initial ? ", or set initial" : ""));
    }
    if (!plan.missing && plan.group_size == 0 && plan.group_count > 0) {
      return InvalidField(
          absl::StrFormat("spec.ops[%d]", index),
          absl::StrFormat("%s of an empty group has no value, and shape %s has extent 0 on a "
                          "reduced axis; %sturn on missing data",
                          NameOf(op), FormatShape(plan.shape),
                          lacks_initial ? "set initial or " : ""));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const ReduceSpec& spec, DType dtype, const Dims& shape,
                              const Roles& roles) {
  const DefaultFloatEnvironment environment;
  if (!IsKnown(dtype)) return UnknownDType(dtype, "tensor.dtype");
  if (spec.dtype && !IsKnown(*spec.dtype)) return UnknownDType(*spec.dtype, "spec.dtype");
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, "tensor.shape"));
  if (spec.ops.empty()) return InvalidField("spec.ops", "no op is given; give at least one");
  if (spec.ddof < 0 || !std::isfinite(spec.ddof)) {
    return InvalidField("spec.ddof", FormatScalar(spec.ddof) + " is " +
                                         (spec.ddof < 0 ? "negative" : "not finite") +
                                         "; it must be 0 or more");
  }
  Plan plan{.dtype = dtype,
            .shape = shape,
            .keepdims = spec.keepdims,
            .wrap = spec.wrap,
            .last = spec.last,
            .ddof = spec.ddof};
  TENFOLD_RETURN_IF_ERROR(PlanRoles(spec, roles, plan));
  for (size_t index = 0; index < spec.ops.size(); ++index) {
    TENFOLD_RETURN_IF_ERROR(CheckOp(spec, index, plan));
  }
  if (plan.second && std::ranges::none_of(spec.ops, [](Op op) { return HasTrait(op, kPair); })) {
    return InvalidField("second",
                        "it would be unused; only dot, cov, corr, cosine and slope take one");
  }
  TENFOLD_RETURN_IF_ERROR(PlanAxes(spec, plan));
  if (spec.missing || plan.labels) {
    TENFOLD_ASSIGN_OR_RETURN(plan.missing,
                             PlanMissing(spec.missing.value_or(MissingSpec{}), dtype));
    // Integers have no NaN, but the operands beside them may.
    const bool has_floats =
        IsFloat(plan.second.value_or(dtype)) || IsFloat(plan.weights.value_or(dtype));
    plan.missing->nan |= has_floats && spec.missing && spec.missing->nan;
  }
  TENFOLD_RETURN_IF_ERROR(PlanOrderStatistics(spec, plan));
  TENFOLD_RETURN_IF_ERROR(PlanRuns(spec, plan));
  for (const Op op : spec.ops) {
    TENFOLD_ASSIGN_OR_RETURN(const OutputPlan output, PlanOutput(spec, op, plan));
    TENFOLD_RETURN_IF_ERROR(CheckShape(ShapeOf(plan, output), "spec.ops"));
    plan.outputs.push_back(output);
  }
  if (spec.initial) TENFOLD_RETURN_IF_ERROR(PlanInitial(*spec.initial, plan));
  TENFOLD_RETURN_IF_ERROR(CheckEmptyGroups(plan));
  return plan;
}

Dims ShapeOf(const Plan& plan, const OutputPlan& output) {
  Dims shape = plan.result_shape;
  if (output.axis == OutputPlan::Axis::kFirst) shape.insert(shape.begin(), output.width);
  if (output.axis == OutputPlan::Axis::kLast) shape.push_back(output.width);
  return shape;
}

Roles RolesOf(const Plan& plan) {
  return {plan.second, plan.weights, plan.labels ? std::optional(DType::kInt64) : std::nullopt};
}

Dims InputAxesOf(const Plan& plan) {
  Dims axes;
  bool lacks_labels = plan.labels.has_value();
  for (int64_t axis = 0; axis < std::ssize(plan.shape); ++axis) {
    if (!plan.reduced[axis] || std::exchange(lacks_labels, false) || plan.keepdims)
      axes.push_back(axis);
  }
  if (lacks_labels) axes.push_back(-1);
  return axes;
}

size_t LabelAxisOf(const Plan& plan) {
  size_t axis = 0;
  while (axis < plan.shape.size() && !plan.reduced[axis]) ++axis;
  return axis;
}

ReduceSpec SpecOf(const Plan& plan) {
  const DefaultFloatEnvironment environment;
  ReduceSpec spec{.keepdims = plan.keepdims,
                  .wrap = plan.wrap,
                  .last = plan.last,
                  .ddof = plan.ddof,
                  .batch_rank = plan.batch_rank,
                  .groups = plan.labels,
                  .quantiles = plan.quantiles,
                  .bins = plan.bins,
                  .top = plan.top};
  spec.axes.emplace();
  for (const OutputPlan& output : plan.outputs) {
    spec.ops.push_back(output.op);
    if (output.dtype != NaturalDType(output.op, plan)) spec.dtype = output.dtype;
  }
  for (int64_t axis = 0; axis < std::ssize(plan.shape); ++axis) {
    if (!plan.reduced[axis]) continue;
    if (axis < plan.batch_rank) {
      spec.batch_axes.push_back(axis);
    } else {
      spec.axes->push_back(axis - plan.batch_rank);
    }
  }
  if (plan.min_length != 1) spec.min_length = plan.min_length;
  if (plan.initial) spec.initial = LoadScalar(plan.dtype, plan.initial->data());
  if (plan.missing) spec.missing = SpecOf(*plan.missing, plan.dtype);
  return spec;
}

int64_t ResultBytes(const Plan& plan) {
  int64_t per_group = plan.missing ? SizeOf(DType::kInt64) + SizeOf(DType::kBool) : 0;
  for (const OutputPlan& output : plan.outputs) {
    per_group +=
        (SizeOf(output.dtype) + (output.has_index ? SizeOf(DType::kInt64) : 0)) * output.width;
  }
  const int64_t edges =
      plan.bins ? std::ssize(plan.bins->edges) * SizeOf(plan.bins->edge_dtype) : 0;
  return SaturatingAdd(SaturatingMultiply(plan.group_count, per_group), edges);
}

}  // namespace tenfold
