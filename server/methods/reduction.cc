#include "server/methods/reduction.h"

#include <algorithm>
#include <array>
#include <forward_list>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/methods/coordinates.h"
#include "server/methods/distinct_labels.h"
#include "server/methods/pairing.h"
#include "tenfold/core/graph/logical_array.h"
#include "tenfold/core/graph/node.h"
#include "tenfold/core/plan/order.h"
#include "tenfold/core/reuse/cached_computation.h"
#include "tenfold/core/tile/operands.h"
#include "tenfold/proto/spec.h"

namespace tenfold::server {
namespace {

// A plan's edges and the tables that search them, which exist before the cost is known.
constexpr int64_t kBytesPerBin = 64;
constexpr int64_t kBinTableBytes = 64 * kKiB;

// Weights and a second input may bring axes of their own by name, if the reduced axes are named.
absl::StatusOr<OpenedArray> WithRoomForOperands(const v1::ReduceSpec& spec,
                                                const OpenedOperands& operands) {
  OpenedArray values = *operands.values;
  if (!spec.axes().values().empty()) return values;
  const AxisNames reduced(spec.axis_names().begin(), spec.axis_names().end());
  const auto is_in_second = [&](const std::string& name) {
    return std::ranges::count(operands.second->dims, name) != 0;
  };
  // A second input with all of the input's axes gives the pair its order instead.
  if (operands.second != nullptr && !std::ranges::all_of(values.dims, is_in_second)) {
    TENFOLD_RETURN_IF_ERROR(AddOwnAxes(values, *operands.second, reduced));
  }
  if (operands.weights != nullptr) {
    TENFOLD_RETURN_IF_ERROR(AddOwnAxes(values, *operands.weights, reduced));
  }
  return values;
}

// Makes the operands that the spec's `weight_by` and `group_by` stand for.
absl::Status AddOperandsByCoordinate(const v1::ReduceSpec& given, Memory& memory,
                                     Reduction& reduction) {
  Input& input = reduction.bound.input;
  if (!given.weight_by().empty()) {
    if (input.weights)
      return InvalidField("spec.weight_by", "there are weights too; give only one");
    TENFOLD_ASSIGN_OR_RETURN(input.weights, WeightsBy(reduction.axes, given.weight_by(), memory));
  }
  if (given.group_by().empty()) return absl::OkStatus();
  ReduceSpec& spec = reduction.spec;
  if (input.labels || spec.groups || spec.batch_rank != 0) {
    return InvalidField("spec.group_by",
                        "it makes the labels, and takes no others, no `groups` and no batch axes");
  }
  if (reduction.placement) {
    return InvalidField("spec.group_by",
                        "each part would find groups of its own; give a partial state labels");
  }
  TENFOLD_ASSIGN_OR_RETURN(CalendarLabels found,
                           LabelsBy(reduction.axes, given.group_by(), memory));
  input.labels = std::move(found.labels);
  spec.groups = found.groups.extent;
  reduction.groups = std::move(found.groups);
  const auto axis = static_cast<int64_t>(found.axis);
  const auto is_it = [&](int64_t one) {
    return one == axis || one == axis - std::ssize(reduction.axes);
  };
  if (spec.axes && std::ranges::none_of(*spec.axes, is_it)) spec.axes->push_back(axis);
  return absl::OkStatus();
}

}  // namespace

absl::Status DecodeReduction(const v1::ReduceSpec& spec, const OpenedArray& values,
                             Reduction& reduction) {
  TENFOLD_ASSIGN_OR_RETURN(reduction.spec, proto::DecodeSpec(spec));
  const LogicalType& type = values.logical_type;
  if (!type.is_time() || reduction.placement) {
    return CheckIsNumber(type, type.is_time() ? "partial" : reduction.shape_field);
  }
  TENFOLD_ASSIGN_OR_RETURN(reduction.finish.times,
                           TimeReduction::Rewrite(reduction.spec, type, values.array.shape()));
  return absl::OkStatus();
}

absl::Status PairOperands(const Opener& opener, const v1::ReduceSpec& spec,
                          const OpenedOperands& operands, Reduction& reduction) {
  Input& input = reduction.bound.input;
  const bool multiplies = operands.second != nullptr || operands.weights != nullptr;
  std::optional<OpenedArray> widened;
  if (multiplies && spec.axis_names_size() > 0) {
    TENFOLD_ASSIGN_OR_RETURN(widened, WithRoomForOperands(spec, operands));
  }
  const OpenedArray* values = widened ? &*widened : operands.values;
  input.values = values->array;
  if (operands.second == nullptr) {
    reduction.axes = AxesOf(*values);
  } else {
    TENFOLD_RETURN_IF_ERROR(CheckIsNumber(operands.second->logical_type, "second"));
    TENFOLD_ASSIGN_OR_RETURN(Paired paired, PairAll(std::array{values, operands.second},
                                                    [](size_t) { return "second"; }));
    input.values = paired.arrays[0];
    input.second = paired.arrays[1];
    reduction.axes = std::move(paired.axes);
  }
  AxisNames names = NamesOf(reduction.axes);
  for (const auto& [operand, role, field] :
       {std::tuple(operands.mask, &input.mask, operands.mask_field),
        {operands.weights, &input.weights, "weights"},
        {operands.labels, &input.labels, "labels"}}) {
    if (operand == nullptr) continue;
    TENFOLD_RETURN_IF_ERROR(CheckIsNumber(operand->logical_type, field));
    TENFOLD_ASSIGN_OR_RETURN(*role, PairWith(reduction.axes, *operand, field));
  }
  Dims& shape = reduction.shape;
  TENFOLD_ASSIGN_OR_RETURN(shape, engine::ShapeOf(input));
  reduction.is_widened = shape != operands.values->array.shape();
  // An operand without names may have more axes than were paired, or longer ones.
  if (reduction.axes.size() < shape.size()) {
    reduction.axes.insert(reduction.axes.begin(), shape.size() - reduction.axes.size(), {});
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Axis& known = reduction.axes[reduction.axes.size() - shape.size() + axis];
    if (known.extent != shape[axis]) known = {shape[axis], known.name};
  }
  if (!names.empty()) names.insert(names.begin(), shape.size() - names.size(), "");
  if (!opener.only_describes())
    TENFOLD_RETURN_IF_ERROR(opener.CheckWork(shape, reduction.shape_field, multiplies));

  for (int i = 0; i < spec.axis_names_size(); ++i) {
    TENFOLD_RETURN_IF_ERROR(AddNamedAxis(names, spec.axis_names(i), reduction.spec,
                                         absl::StrCat("spec.axis_names[", i, "]")));
  }
  return AddOperandsByCoordinate(spec, opener.scope().memory, reduction);
}

absl::StatusOr<Reduction> OpenReduction(Opener& opener, const v1::ReduceRequest& request,
                                        const OpenedArray& values, ReplyForm form) {
  Reduction out{.form = form};
  if (request.has_partial()) out.placement = proto::DecodePlacement(request.partial());
  if (!request.has_tensor()) {
    out.shape_field = request.GetDescriptor()->FindFieldByNumber(request.source_case())->name();
  }
  if (!request.views().empty()) out.shape_field = "views";
  const absl::Status decoded = DecodeReduction(request.spec(), values, out);
  opener.scope().Label(std::span(out.spec.ops)
                           .first(std::min<size_t>(out.spec.ops.size(), request.spec().ops_size())),
                       values.array.dtype());
  TENFOLD_RETURN_IF_ERROR(decoded);

  OpenedOperands operands = {.values = &values};
  std::forward_list<OpenedArray> opened;
  const auto open = [&](const v1::Operand& operand, const std::string& field,
                        const OpenedArray*& role) {
    TENFOLD_ASSIGN_OR_RETURN(OpenedArray array, opener.Open(operand, field + "."));
    role = &opened.emplace_front(std::move(array));
    return absl::OkStatus();
  };
  if (request.has_second())
    TENFOLD_RETURN_IF_ERROR(open(request.second(), "second", operands.second));
  if (request.has_mask_operand())
    TENFOLD_RETURN_IF_ERROR(open(request.mask_operand(), "mask_operand", operands.mask));
  if (request.has_weights())
    TENFOLD_RETURN_IF_ERROR(open(request.weights(), "weights", operands.weights));
  if (request.has_labels())
    TENFOLD_RETURN_IF_ERROR(open(request.labels(), "labels", operands.labels));
  TENFOLD_RETURN_IF_ERROR(PairOperands(opener, request.spec(), operands, out));
  if (request.sparse_labels()) TENFOLD_RETURN_IF_ERROR(RankLabels(opener, out));
  return out;
}

absl::Status MakePlanFor(const Opener& opener, Reduction& reduction) {
  CallScope& scope = opener.scope();
  auto& [plan, input] = reduction.bound;
  if (const std::optional<Bins>& bins = reduction.spec.bins) {
    const int64_t count =
        std::clamp<int64_t>(std::max(bins->count, std::ssize(bins->edges)), 0, kMaxBins);
    TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(kBinTableBytes + count * kBytesPerBin));
  }
  if (reduction.placement) {
    if (MayMiss(input) && !reduction.spec.missing) reduction.spec.missing = MissingSpec{};
    if (Placement& given = *reduction.placement;
        given.full_shape.empty() && given.origin.empty() && !reduction.shape.empty()) {
      TENFOLD_ASSIGN_OR_RETURN(
          given, Partial::PlacementOfBatch(reduction.spec, input.values.dtype(), reduction.shape,
                                           RolesOf(input)));
    }
    TENFOLD_ASSIGN_OR_RETURN(plan,
                             Partial::PlanFor(reduction.spec, input.values.dtype(), reduction.shape,
                                              *reduction.placement, RolesOf(input)));
    return absl::OkStatus();
  }
  Context context;
  int64_t scratch = 0;
  if (BindReads(reduction.spec, input)) {
    context = scope.ContextFor(LaneFor(opener.WorkOf(reduction.elements())));
    scratch = WorkingBytes(input.values, context.threads(), context);
    for (const std::optional<Array>* other : {&input.mask, &input.weights, &input.labels}) {
      if (*other)
        scratch = SaturatingAdd(scratch, WorkingBytes(**other, context.threads(), context));
    }
    // Labels that Bind loads stay until the call ends.
    const bool may_load = input.labels && input.labels->is_slow();
    const int64_t loaded = may_load
                               ? std::min(ElementCount(input.labels->shape()), kMostLoadedLabels) *
                                     (SizeOf(input.labels->dtype()) + 1)
                               : 0;
    TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(SaturatingAdd(scratch, loaded)));
  }
  absl::StatusOr<BoundReduction> bound = reuse::CachedBind(reduction.spec, input, context);
  if (scratch > 0) scope.memory.Release(scratch);
  TENFOLD_ASSIGN_OR_RETURN(reduction.bound, std::move(bound));
  return absl::OkStatus();
}

absl::StatusOr<Reduction> PlanReduction(Opener& opener, const v1::ReduceRequest& request,
                                        ReplyForm form) {
  TENFOLD_ASSIGN_OR_RETURN(const OpenedArray values, opener.Open(request));
  absl::StatusOr<Reduction> reduction = OpenReduction(opener, request, values, form);
  if (!reduction.ok()) return reduction;
  opener.scope().elements = SaturatingAdd(opener.scope().elements, reduction->elements());
  if (absl::Status status = MakePlanFor(opener, *reduction); !status.ok()) reduction = status;
  return reduction;
}

Array Placeholder(DType dtype, const Dims& shape, bool may_miss) {
  const auto zeros = [&](DType of) { return graph::Filled(int64_t{0}, of, shape); };
  return Array(graph::Masked(zeros(dtype), may_miss ? zeros(DType::kBool) : nullptr));
}

}  // namespace tenfold::server
