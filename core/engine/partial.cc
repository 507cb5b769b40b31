#include "tenfold/core/engine/partial.h"
#include "tenfold/core/aggregate/holds_indices.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/engine/partial_format.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tile/program.h"

namespace tenfold {
namespace {

using engine::MalformedState;

// The entries of `values` that belong to reduced axes.
Dims OnReducedAxes(const Plan& plan, const Dims& values) {
  Dims picked;
  for (size_t axis = 0; axis < values.size(); ++axis) {
    if (plan.reduced[axis]) picked.push_back(values[axis]);
  }
  return picked;
}

// The rank, if there is none.
size_t FirstReducedAxis(const Plan& plan) {
  size_t axis = 0;
  while (axis < plan.shape.size() && !plan.reduced[axis]) ++axis;
  return axis;
}

// The index in the whole tensor of the first element of the first group.
Dims GroupOrigin(const Plan& plan, Dims origin) {
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    if (plan.reduced[axis]) origin[axis] = 0;
  }
  return origin;
}

// As PartialHeader has it.
Dims SavedShape(const Plan& plan, const Placement& placement) {
  Dims shape = plan.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (plan.reduced[axis]) shape[axis] = std::max<int64_t>(placement.full_shape[axis], 0);
  }
  return shape;
}

// Gives the open axes the largest extent that keeps the whole shape within bounds.
absl::StatusOr<Dims> Closed(const Dims& full_shape) {
  Dims closed = full_shape;
  std::ranges::replace(closed, kOpenExtent, 1);
  TENFOLD_RETURN_IF_ERROR(CheckShape(closed, "partial.full_shape"));
  uint64_t elements = 1;
  for (const int64_t extent : closed) elements *= std::max<int64_t>(extent, 1);
  const int64_t bits = 63 - static_cast<int64_t>(std::bit_width(elements));
  const int64_t open = std::max<int64_t>(std::ranges::count(full_shape, kOpenExtent), 1);
  closed = full_shape;
  std::ranges::replace(closed, kOpenExtent, int64_t{1} << bits / open);
  return closed;
}

absl::Status CheckOpenAxes(const Plan& plan, const Dims& full_shape) {
  const auto indexed = std::ranges::find_if(plan.outputs, NeedsIndices, &OutputPlan::op);
  bool is_first_reduced = true;
  for (size_t axis = 0; axis < full_shape.size(); ++axis) {
    const bool is_first = plan.reduced[axis] && std::exchange(is_first_reduced, false);
    if (full_shape[axis] != kOpenExtent) continue;
    const std::string field = absl::StrCat("partial.full_shape[", axis, "]");
    if (!plan.reduced[axis]) return InvalidField(field, "only a reduced axis can be open");
    if (is_first || indexed == plan.outputs.end()) continue;
    return InvalidField(field, absl::StrCat("the indices of ", std::string(NameOf(indexed->op)),
                                            " depend on this extent; only the first reduced axis "
                                            "can be open"));
  }
  return absl::OkStatus();
}

absl::Status CheckMergeable(const ReduceSpec& spec) {
  for (size_t index = 0; index < spec.ops.size(); ++index) {
    const Op op = spec.ops[index];
    if (std::ranges::count(AllOps(), op) != 0 && HasTrait(op, kWholeGroups)) {
      return InvalidField(absl::StrCat("spec.ops[", index, "]"),
                          absl::StrCat(std::string(NameOf(op)),
                                       " has no partial state: an exact one needs all of a group's "
                                       "elements; reduce whole groups, or merge histograms"));
    }
    if (op == Op::kHistogram && spec.bins && spec.bins->edges.empty() && !spec.bins->range) {
      return InvalidField("spec.bins",
                          "a histogram without a range has no partial state, since each part would "
                          "choose its own edges; give a range or edges");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPlacement(const Dims& shape, const Placement& placement) {
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, "tensor.shape"));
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

std::string NameOr(std::optional<DType> dtype) {
  return std::string(dtype ? NameOf(*dtype) : "none");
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
  if (a.labels != b.labels) return "groups";
  if (a.bins != b.bins) return "bins";
  if (a.top != b.top) return "top";
  if (a.min_length != b.min_length) return "min_length";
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
                                      const Placement& placement, const Roles& roles) {
  TENFOLD_ASSIGN_OR_RETURN(const Dims full_shape, Closed(placement.full_shape));
  TENFOLD_RETURN_IF_ERROR(CheckPlacement(shape, {full_shape, placement.origin}));
  TENFOLD_RETURN_IF_ERROR(CheckMergeable(spec));
  TENFOLD_ASSIGN_OR_RETURN(const Plan whole, MakePlan(spec, dtype, full_shape, roles));
  TENFOLD_RETURN_IF_ERROR(CheckOpenAxes(whole, placement.full_shape));
  Dims extents = shape;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (whole.reduced[axis]) extents[axis] = whole.shape[axis];
  }
  return MakePlan(spec, dtype, extents, roles);
}

absl::StatusOr<Partial> Partial::Create(const ReduceSpec& spec, DType dtype, const Dims& shape,
                                        const Placement& placement, Context context,
                                        const Roles& roles) {
  TENFOLD_ASSIGN_OR_RETURN(Plan plan, PlanFor(spec, dtype, shape, placement, roles));
  RegionSet regions;
  TENFOLD_RETURN_IF_ERROR(
      regions.Add({OnReducedAxes(plan, placement.origin), OnReducedAxes(plan, shape)}));
  return Partial(Accumulator(std::move(plan), std::move(context)), placement, std::move(regions));
}

absl::StatusOr<Placement> Partial::PlacementOfBatch(const ReduceSpec& spec, DType dtype,
                                                    const Dims& shape, const Roles& roles) {
  TENFOLD_RETURN_IF_ERROR(CheckMergeable(spec));
  // Only the axes are wanted, and a batch alone may have too few elements for its ops.
  ReduceSpec axes_alone = spec;
  if (!axes_alone.missing) axes_alone.missing.emplace();
  axes_alone.missing->min_count = 1;
  TENFOLD_ASSIGN_OR_RETURN(const Plan plan, MakePlan(axes_alone, dtype, shape, roles));
  if (plan.reduced.none()) {
    return InvalidField("partial", "batches follow one another along a reduced axis, and none is");
  }
  Placement placement = {shape, Dims(shape.size(), 0)};
  placement.full_shape[FirstReducedAxis(plan)] = kOpenExtent;
  return placement;
}

absl::StatusOr<Partial> Partial::Parse(std::string_view bytes, Context context) {
  TENFOLD_ASSIGN_OR_RETURN(const engine::ParsedPartial parsed, engine::ReadPartial(bytes));
  const engine::PartialHeader& header = parsed.header;
  absl::StatusOr<Plan> plan =
      PlanFor(header.spec, header.dtype, header.shape, header.placement, header.roles);
  if (!plan.ok()) return MalformedState(std::string(plan.status().message()));
  if (SavedShape(*plan, header.placement) != header.shape) {
    return MalformedState("its groups cover part of a reduced axis");
  }
  // Every group takes at least a byte, so what is allocated is in proportion to what was sent.
  if (plan->group_count > std::ssize(bytes)) {
    return MalformedState(absl::StrCat("it has ", bytes.size(), " bytes for the states of ",
                                       plan->group_count, " groups"));
  }
  if (parsed.region_count > bytes.size()) return MalformedState("it ends within its regions");
  const Dims reduced_shape = OnReducedAxes(*plan, plan->shape);
  const int64_t memory = SaturatingAdd(
      Accumulator::MemoryFor(*plan),
      RegionSet::BytesFor(static_cast<int64_t>(parsed.region_count), reduced_shape.size()));
  if (context.reserve_memory && !context.reserve_memory(memory)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the partial state needs ", memory, " bytes of memory, which are not free"));
  }
  TENFOLD_ASSIGN_OR_RETURN(RegionSet regions, engine::ReadRegions(parsed, reduced_shape, context));
  Accumulator accumulator(*std::move(plan), std::move(context));
  TENFOLD_RETURN_IF_ERROR(engine::ReadStates(parsed, regions.element_count(), accumulator));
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
  Plan theirs = other.plan();
  TENFOLD_RETURN_IF_ERROR(CheckSame("dtype", NameOf(ours.dtype), NameOf(theirs.dtype)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("second input", NameOr(ours.second), NameOr(theirs.second)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("weights", NameOr(ours.weights), NameOr(theirs.weights)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("full shape", FormatShape(placement_.full_shape),
                                    FormatShape(other.placement_.full_shape)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("ops", OpsOf(ours), OpsOf(theirs)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("reduced axes", AxesOf(ours), AxesOf(theirs)));
  TENFOLD_RETURN_IF_ERROR(CheckSame("groups", GroupsOf(ours, placement_.origin),
                                    GroupsOf(theirs, other.placement_.origin)));
  theirs.shape = ours.shape;  // They agree, but for what Flatten has outdated.
  theirs.group_size = ours.group_size;
  if (ours != theirs) {
    return InvalidField("state", absl::StrCat("parts whose specs differ in `",
                                              DifferingOption(ours, theirs), "` cannot be merged"));
  }

  TENFOLD_RETURN_IF_ERROR(regions_.Add(other.regions_));
  return accumulator_.Merge(other.accumulator_);
}

absl::Status Partial::Append(Partial other) {
  const size_t axis = FirstReducedAxis(plan());
  TENFOLD_RETURN_IF_ERROR(CheckSame("reduced axes", AxesOf(plan()), AxesOf(other.plan())));
  for (Partial* part : {this, &other}) {
    const Dims& full_shape = part->placement_.full_shape;
    if (plan().reduced.none() || full_shape[axis] != kOpenExtent) {
      return InvalidField("state", "to append states, their first reduced axis must be open");
    }
    if (std::ranges::none_of(part->plan().outputs, NeedsIndices, &OutputPlan::op)) {
      TENFOLD_RETURN_IF_ERROR(part->Flatten(axis));
    }
  }
  int64_t end = 0;
  for (const Region& region : regions_.regions()) {
    end = std::max(end, region.origin[0] + region.shape[0]);
  }
  TENFOLD_RETURN_IF_ERROR(other.Move(axis, end));
  return Merge(other);
}

absl::Status Partial::Flatten(size_t axis) {
  for (size_t later = axis + 1; later < plan().shape.size(); ++later) {
    if (plan().reduced[later]) placement_.full_shape[later] = 1;
  }
  Region line = {Dims(plan().reduced.count(), 0), Dims(plan().reduced.count(), 1)};
  line.shape[0] = regions_.element_count();
  regions_ = {};
  return regions_.Add(std::move(line));
}

absl::Status Partial::Move(size_t axis, int64_t distance) {
  TENFOLD_ASSIGN_OR_RETURN(const Dims closed, Closed(placement_.full_shape));
  const auto too_long = [&] {
    return InvalidField("state",
                        absl::StrCat("the open axis has room for ", closed[axis], " indices"));
  };
  if (distance > closed[axis]) return too_long();
  RegionSet moved;
  for (Region region : regions_.regions()) {
    if (region.origin[0] + region.shape[0] > closed[axis] - distance) return too_long();
    region.origin[0] += distance;
    TENFOLD_RETURN_IF_ERROR(moved.Add(std::move(region)));
  }
  regions_ = std::move(moved);

  const auto states = accumulator_.states();
  const auto holder = [&](size_t state) {
    return dynamic_cast<ops::HoldsIndices*>(states[state].get());
  };
  std::vector<bool> is_moved(states.size());
  for (size_t output = 0; output < plan().outputs.size(); ++output) {
    if (!NeedsIndices(plan().outputs[output].op)) continue;
    const auto& own = accumulator_.program().outputs[output].states;
    if (std::ranges::none_of(own, holder)) {
      return InvalidField(
          "state", absl::StrCat("states of ", std::string(NameOf(plan().outputs[output].op)),
                                " cannot be appended; give each its origin, and merge them"));
    }
    for (const size_t state : own) {
      if (holder(state) == nullptr || is_moved[state]) continue;
      is_moved[state] = true;
      holder(state)->MoveIndices(distance * (plan().group_size / plan().shape[axis]));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Result> Partial::Finish() const {
  if (std::ranges::count(placement_.full_shape, kOpenExtent) != 0) {
    // The planner knows which ops have no value for so few elements.
    Dims shape = plan().shape;
    int64_t elements = regions_.element_count();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (plan().reduced[axis]) shape[axis] = std::exchange(elements, 1);
    }
    const absl::Status so_far =
        MakePlan(SpecOf(plan()), plan().dtype, shape, RolesOf(plan())).status();
    if (so_far.ok()) return accumulator_.Finish(regions_.element_count());
    return FieldError(absl::StatusCode::kFailedPrecondition, "state",
                      absl::StrCat("it has too few elements so far: ", so_far.message()));
  }
  if (regions_.element_count() != plan().group_size) {
    return FieldError(absl::StatusCode::kFailedPrecondition, "state",
                      absl::StrCat("the parts hold ", regions_.element_count(), " of each group's ",
                                   plan().group_size, " elements; merge the others first"));
  }
  return accumulator_.Finish();
}

std::string Partial::Serialize() const {
  const Placement placement{placement_.full_shape, GroupOrigin(plan(), placement_.origin)};
  return engine::WritePartial(
      {plan().dtype, RolesOf(plan()), placement, SavedShape(plan(), placement), SpecOf(plan())},
      regions_, accumulator_);
}

}  // namespace tenfold
