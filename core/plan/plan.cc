#include "tenfold/core/plan/plan.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/plan/missing.h"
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

DType NaturalDType(Op op, DType input) {
  const DType total = KindOf(input) == DTypeKind::kUnsigned ? DType::kUint64 : DType::kInt64;
  switch (FamilyOf(op)) {
    case OpFamily::kTotal:
      return IsInteger(input) ? total : input;
    case OpFamily::kMagnitudeTotal:
      return IsInteger(input) ? total : RealPartOf(input);
    case OpFamily::kMean:
      return IsInteger(input) ? DType::kFloat64 : input;
    case OpFamily::kSpread:
    case OpFamily::kLogarithm:
      return IsInteger(input) ? DType::kFloat64 : RealPartOf(input);
    case OpFamily::kExtreme:
    case OpFamily::kExtremeWithIndex:
      return input;
    case OpFamily::kLogical:
      return DType::kBool;
    case OpFamily::kIndex:
    case OpFamily::kCount:
      break;
  }
  return DType::kInt64;
}

// Whether the op's value is known well enough to be rounded to the right integer.
bool HasExactInteger(Op op, DType input) {
  if (FamilyOf(op) == OpFamily::kLogarithm) return false;
  if (op == Op::kL1) return !IsComplex(input);
  return IsInteger(input) ||
         (op != Op::kProd && op != Op::kSumSquare && FamilyOf(op) != OpFamily::kSpread);
}

absl::StatusOr<OutputPlan> PlanOutput(const ReduceSpec& spec, size_t index, DType input) {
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
  if (FamilyOf(op) == OpFamily::kLogarithm && IsComplex(input)) {
    return refuse(absl::StrFormat("%s needs real input, not %s", name, NameOf(input)));
  }
  const DType natural = NaturalDType(op, input);
  const DType dtype = spec.dtype.value_or(natural);
  const auto refuse_dtype = [&](const char* allowed) {
    return InvalidField("spec.dtype", absl::StrFormat("%s cannot hold the result of %s; give %s",
                                                      NameOf(dtype), name, allowed));
  };
  if (FamilyOf(op) == OpFamily::kIndex && !IsInteger(dtype))
    return refuse_dtype("an integer dtype");
  if (IsComplex(natural) && !IsComplex(dtype)) return refuse_dtype("a complex dtype");
  if (IsInteger(dtype) && !HasExactInteger(op, input)) {
    return InvalidField(
        "spec.dtype", absl::StrFormat("%s of %s input cannot give an exact %s; give a float dtype",
                                      name, NameOf(input), NameOf(dtype)));
  }
  return OutputPlan{op, dtype, FamilyOf(op) == OpFamily::kExtremeWithIndex};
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
  plan.group_count = plan.group_size = 1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    (plan.reduced[axis] ? plan.group_size : plan.group_count) *= plan.shape[axis];
    if (plan.reduced[axis] && !plan.keepdims) continue;
    plan.result_shape.push_back(plan.reduced[axis] ? 1 : plan.shape[axis]);
    if (axis < batch) ++plan.result_batch_rank;
  }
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

// Refuses a plan that could ask an op for the value of an empty group when it has none.
absl::Status CheckEmptyGroups(const Plan& plan) {
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    const Op op = plan.outputs[index].op;
    const OpFamily family = FamilyOf(op);
    const bool lacks_initial = family == OpFamily::kExtreme && !plan.initial;
    if (!lacks_initial && family != OpFamily::kIndex && family != OpFamily::kExtremeWithIndex) {
      continue;
    }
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

absl::StatusOr<Plan> MakePlan(const ReduceSpec& spec, DType dtype, const Dims& shape) {
  if (!IsKnown(dtype)) return UnknownDType(dtype, "tensor.dtype");
  if (spec.dtype && !IsKnown(*spec.dtype)) return UnknownDType(*spec.dtype, "spec.dtype");
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, "tensor.shape"));
  if (spec.ops.empty()) return InvalidField("spec.ops", "no op is given; give at least one");
  if (spec.ddof < 0) {
    return InvalidField("spec.ddof",
                        absl::StrFormat("%d is negative; it must be 0 or more", spec.ddof));
  }
  Plan plan{.dtype = dtype,
            .shape = shape,
            .keepdims = spec.keepdims,
            .wrap = spec.wrap,
            .last = spec.last,
            .ddof = spec.ddof};
  for (size_t index = 0; index < spec.ops.size(); ++index) {
    TENFOLD_ASSIGN_OR_RETURN(const OutputPlan output, PlanOutput(spec, index, dtype));
    plan.outputs.push_back(output);
  }
  TENFOLD_RETURN_IF_ERROR(PlanAxes(spec, plan));
  if (spec.initial) TENFOLD_RETURN_IF_ERROR(PlanInitial(*spec.initial, plan));
  if (spec.missing) {
    TENFOLD_ASSIGN_OR_RETURN(plan.missing, PlanMissing(*spec.missing, dtype));
  }
  TENFOLD_RETURN_IF_ERROR(CheckEmptyGroups(plan));
  return plan;
}

ReduceSpec SpecOf(const Plan& plan) {
  ReduceSpec spec{.keepdims = plan.keepdims,
                  .wrap = plan.wrap,
                  .last = plan.last,
                  .ddof = plan.ddof,
                  .batch_rank = plan.batch_rank};
  spec.axes.emplace();
  for (const OutputPlan& output : plan.outputs) {
    spec.ops.push_back(output.op);
    if (output.dtype != NaturalDType(output.op, plan.dtype)) spec.dtype = output.dtype;
  }
  for (int64_t axis = 0; axis < std::ssize(plan.shape); ++axis) {
    if (!plan.reduced[axis]) continue;
    if (axis < plan.batch_rank) {
      spec.batch_axes.push_back(axis);
    } else {
      spec.axes->push_back(axis - plan.batch_rank);
    }
  }
  if (plan.initial) spec.initial = LoadScalar(plan.dtype, plan.initial->data());
  if (plan.missing) spec.missing = SpecOf(*plan.missing, plan.dtype);
  return spec;
}

int64_t ResultBytes(const Plan& plan) {
  int64_t per_group = plan.missing ? SizeOf(DType::kInt64) + SizeOf(DType::kBool) : 0;
  for (const OutputPlan& output : plan.outputs) {
    per_group += SizeOf(output.dtype) + (output.has_index ? SizeOf(DType::kInt64) : 0);
  }
  return SaturatingMultiply(plan.group_count, per_group);
}

}  // namespace tenfold
