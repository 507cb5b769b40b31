#include "tenfold/core/engine/partial.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/engine/partial_format.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

// The entries of `values` that belong to reduced axes.
Dims OnReducedAxes(const Plan& plan, const Dims& values) {
  Dims picked;
  for (size_t axis = 0; axis < values.size(); ++axis) {
    if (plan.reduced[axis]) picked.push_back(values[axis]);
  }
  return picked;
}

// The index in the whole tensor of the first element of the first group.
Dims GroupOrigin(const Plan& plan, Dims origin) {
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    if (plan.reduced[axis]) origin[axis] = 0;
  }
  return origin;
}

absl::Status CheckPlacement(const Dims& shape, const Placement& placement) {
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, "tensor.shape"));
  TENFOLD_RETURN_IF_ERROR(CheckShape(placement.full_shape, "partial.full_shape"));
  for (const auto& [field, values] : {std::pair("partial.full_shape", &placement.full_shape),
                                      std::pair("partial.origin", &placement.origin)}) {
    if (values->size() == shape.size()) continue;
    return InvalidField(
        field, absl::StrCat("it has ", values->size(), " entries; the part has rank ", shape.size(),
                            " and needs one for each axis"));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t origin = placement.origin[axis];
    if (origin >= 0 && shape[axis] <= placement.full_shape[axis] - origin) continue;
    return InvalidField(
        absl::StrCat("partial.origin[", axis, "]"),
        absl::StrCat("a part of extent ", shape[axis], " at ", origin,
                     " does not lie inside the full extent ", placement.full_shape[axis]));
  }
  return absl::OkStatus();
}

// The set's vector doubles as it grows, and Merge works on a copy.
int64_t RegionBytes(int64_t count, size_t rank) {
  return 3 * count * static_cast<int64_t>(sizeof(Region) + 2 * rank * sizeof(int64_t));
}

std::string OpsOf(const Plan& plan) {
  return absl::StrJoin(plan.outputs, ",", [](std::string* out, const OutputPlan& output) {
    out->append(NameOf(output.op));
  });
}

std::string AxesOf(const Plan& plan) {
  Dims axes;
  for (size_t axis = 0; axis < plan.shape.size(); ++axis) {
    if (plan.reduced[axis]) axes.push_back(static_cast<int64_t>(axis));
  }
  return FormatShape(axes);
}

// As Python would slice the whole tensor: "[4:8, :]".
std::string GroupsOf(const Plan& plan, const Dims& origin) {
  std::vector<std::string> ranges(origin.size(), ":");
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    if (plan.reduced[axis]) continue;
    ranges[axis] = absl::StrCat(origin[axis], ":", origin[axis] + plan.shape[axis]);
  }
  return absl::StrCat("[", absl::StrJoin(ranges, ", "), "]");
}

const char* DifferingOption(const Plan& a, const Plan& b) {
  if (a.batch_rank != b.batch_rank) return "batch_rank";
  if (a.keepdims != b.keepdims) return "keepdims";
  if (a.outputs != b.outputs) return "dtype";
  if (a.wrap != b.wrap) return "wrap";
  if (a.last != b.last) return "last";
  if (a.ddof != b.ddof) return "ddof";
  return a.initial != b.initial ? "initial" : "missing";
}

absl::Status CheckSame(const char* what, std::string_view ours, std::string_view theirs) {
  if (ours == theirs) return absl::OkStatus();
  return InvalidField(
      "state", absl::StrCat("a part with ", what, " ", std::string(theirs),
                            " cannot be merged into one with ", what, " ", std::string(ours)));
}

}  // namespace

Partial::Partial(Accumulator accumulator, Placement placement, RegionSet regions)
    : accumulator_(std::move(accumulator)),
      placement_(std::move(placement)),
      regions_(std::move(regions)) {}

absl::StatusOr<Plan> Partial::PlanFor(const ReduceSpec& spec, DType dtype, const Dims& shape,
                                      const Placement& placement) {
  TENFOLD_RETURN_IF_ERROR(CheckPlacement(shape, placement));
  TENFOLD_ASSIGN_OR_RETURN(const Plan whole, MakePlan(spec, dtype, placement.full_shape));
  Dims extents = shape;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (whole.reduced[axis]) extents[axis] = whole.shape[axis];
  }
  return MakePlan(spec, dtype, extents);
}

absl::StatusOr<Partial> Partial::Create(const ReduceSpec& spec, DType dtype, const Dims& shape,
                                        const Placement& placement, Context context) {
  TENFOLD_ASSIGN_OR_RETURN(Plan plan, PlanFor(spec, dtype, shape, placement));
  RegionSet regions;
  TENFOLD_RETURN_IF_ERROR(
      regions.Add({OnReducedAxes(plan, placement.origin), OnReducedAxes(plan, shape)}));
  return Partial(Accumulator(std::move(plan), std::move(context)), placement, std::move(regions));
}

absl::StatusOr<Partial> Partial::Parse(std::string_view bytes, Context context) {
  TENFOLD_ASSIGN_OR_RETURN(const ParsedPartial parsed, ReadPartial(bytes));
  const PartialHeader& header = parsed.header;
  absl::StatusOr<Plan> plan = PlanFor(header.spec, header.dtype, header.shape, header.placement);
  if (!plan.ok()) return MalformedState(std::string(plan.status().message()));
  if (plan->shape != header.shape) return MalformedState("its groups cover part of a reduced axis");
  // Every group takes at least a byte, so what is allocated is in proportion to what was sent.
  if (plan->group_count > std::ssize(parsed.states)) {
    return MalformedState(absl::StrCat("it has ", parsed.states.size(), " bytes for the states of ",
                                       plan->group_count, " groups"));
  }
  const Dims reduced_shape = OnReducedAxes(*plan, plan->shape);
  const int64_t memory = SaturatingAdd(Accumulator::MemoryFor(*plan),
                                       RegionBytes(parsed.region_count, reduced_shape.size()));
  if (context.reserve_memory && !context.reserve_memory(memory)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the partial state needs ", memory, " bytes of memory, which are not free"));
  }
  TENFOLD_ASSIGN_OR_RETURN(RegionSet regions, ReadRegions(parsed, reduced_shape));
  Accumulator accumulator(*std::move(plan), std::move(context));
  TENFOLD_RETURN_IF_ERROR(accumulator.LoadStates(parsed.states, regions.element_count()));
  return Partial(std::move(accumulator), header.placement, std::move(regions));
}

absl::Status Partial::Update(const Input& block, const Dims& origin) {
  Dims placed = origin;
  for (size_t axis = 0; axis < placed.size(); ++axis) {
    if (plan().reduced[axis]) placed[axis] += placement_.origin[axis];
  }
  return accumulator_.Update(block, placed);
}

absl::Status Partial::Merge(const Partial& other) {
  const Plan& ours = plan();
  const Plan& theirs = other.plan();
  TENFOLD_RETURN_IF_ERROR(CheckSame("dtype", NameOf(ours.dtype), NameOf(theirs.dtype)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("full shape", FormatShape(placement_.full_shape),
                                    FormatShape(other.placement_.full_shape)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("ops", OpsOf(ours), OpsOf(theirs)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("reduced axes", AxesOf(ours), AxesOf(theirs)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("groups", GroupsOf(ours, placement_.origin),
                                    GroupsOf(theirs, other.placement_.origin)));
  if (ours != theirs) {
    return InvalidField("state", absl::StrCat("parts whose specs differ in `",
                                              DifferingOption(ours, theirs), "` cannot be merged"));
  }

  RegionSet regions = regions_;
  for (const Region& region : other.regions_.regions())
    TENFOLD_RETURN_IF_ERROR(regions.Add(region));
  if (std::ssize(regions.regions()) > RegionSet::kMaxRegions) {
    return InvalidField(
        "state",
        absl::StrCat("the parts form ", regions.regions().size(), " separate regions; the most is ",
                     RegionSet::kMaxRegions, ", so merge neighbours first"));
  }
  TENFOLD_RETURN_IF_ERROR(accumulator_.Merge(other.accumulator_));
  regions_ = std::move(regions);
  return absl::OkStatus();
}

absl::StatusOr<Result> Partial::Finish() const {
  if (regions_.element_count() != plan().group_size) {
    return FieldError(absl::StatusCode::kFailedPrecondition, "state",
                      absl::StrCat("the parts hold ", regions_.element_count(), " of each group's ",
                                   plan().group_size, " elements; merge the others first"));
  }
  return accumulator_.Finish();
}

std::string Partial::Serialize() const {
  const Placement placement{placement_.full_shape, GroupOrigin(plan(), placement_.origin)};
  return WritePartial({plan().dtype, placement, plan().shape, SpecOf(plan())}, regions_.regions(),
                      accumulator_);
}

}  // namespace tenfold
