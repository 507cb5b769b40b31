// The nodes of nodes.h that show other nodes' elements in new places.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/methods/coordinates.h"
#include "server/methods/nodes.h"
#include "server/methods/pairing.h"
#include "server/methods/quantity.h"
#include "server/methods/reduction.h"
#include "tenfold/core/graph/logical_array.h"
#include "tenfold/core/graph/rearrange.h"
#include "tenfold/core/reuse/cached_computation.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// An index as it is read, as it is kept, and in the lists that sort it by chunk.
constexpr int64_t kBytesPerIndex = 64;

OpenedArray Rearranged(const OpenedArray& input, Array array, const Axes& axes) {
  OpenedArray out{.array = std::move(array), .logical_type = input.logical_type};
  SetAxes(axes, out);
  return out;
}

// Precondition: the axis is in range.
Axis& AxisAt(Axes& axes, int64_t axis) { return axes[axis < 0 ? axis + std::ssize(axes) : axis]; }

absl::StatusOr<Array> Reshaped(const Array& array, const Axes& axes) {
  Dims shape;
  for (const Axis& axis : axes) shape.push_back(axis.extent);
  return ApplyViews(array, std::vector<View>{ReshapeView{shape}});
}

template <typename Message>
absl::StatusOr<std::optional<Scalar>> ValueOf(const Message& message, const OpenedArray& input,
                                              const std::string& field) {
  if (input.logical_type.is_text())
    return InvalidField(field + ".input", "text cannot be padded or shifted");
  if (!message.has_value()) return std::nullopt;
  return proto::DecodeScalar(message.value(), field + ".value");
}

absl::StatusOr<std::vector<int64_t>> ReadIndices(const Opener& opener, const Array& indices,
                                                 const std::string& field) {
  CallScope& scope = opener.scope();
  TENFOLD_RETURN_IF_ERROR(opener.CheckWork(indices.shape(), field));
  TENFOLD_RETURN_IF_ERROR(
      scope.memory.GrowNow(SaturatingMultiply(ElementCount(indices.shape()), kBytesPerIndex)));
  TENFOLD_ASSIGN_OR_RETURN(const Array wide,
                           ApplyStep("astype", {&indices, 1}, DType::kInt64, field));
  const absl::StatusOr<Result> read = ReadWhileOpening(opener, wide);
  TENFOLD_RETURN_IF_ERROR(read.status());
  if (read->missing && std::ranges::count(read->missing->values<bool>(), true) > 0) {
    return InvalidField(field, "an index is missing; fill it first");
  }
  const std::span<const int64_t> values = read->outputs[0].values.values<int64_t>();
  return std::vector(values.begin(), values.end());
}

source::AxisCoordinate TakenCoordinate(const source::AxisCoordinate& whole,
                                       std::vector<int64_t> indices, const MemoryMeter& meter) {
  if (whole.whole == nullptr || indices.empty()) return {};
  const int64_t count = std::ssize(indices);
  const auto read = [whole, meter,
                     indices = std::move(indices)]() -> absl::StatusOr<source::SharedCoordinate> {
    TENFOLD_ASSIGN_OR_RETURN(const source::SharedCoordinate all, whole.Get());
    if (all == nullptr) return nullptr;
    std::vector<source::CoordinateRun> runs;
    runs.reserve(indices.size());
    int64_t text_bytes = 0;
    for (const int64_t index : indices) {
      runs.push_back({0, index < 0 ? index + all->size() : index, 1});
      if (all->texts) text_bytes += std::ssize((*all->texts)[runs.back().first]);
    }
    if (meter) TENFOLD_RETURN_IF_ERROR(meter(text_bytes));
    return source::Splice({&all, 1}, runs);
  };
  return {std::make_shared<source::LazyCoordinate>(read), {0, count}};
}

}  // namespace

absl::StatusOr<Result> ReadWhileOpening(const Opener& opener, const Array& array) {
  CallScope& scope = opener.scope();
  Context context = scope.ContextFor(Lane::kBulk);
  context.on_progress = nullptr;
  const int64_t scratch = WorkingBytes(array, context.threads(), context);
  TENFOLD_RETURN_IF_ERROR(reuse::ExpectReads({&array, 1}));
  TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(scratch));
  absl::StatusOr<Result> read = Read(array, context);
  scope.memory.Release(scratch);
  return read;
}

absl::StatusOr<OpenedArray> Joined(std::span<const OpenedArray> parts, int64_t axis,
                                   const std::string& field, const MemoryMeter& meter) {
  std::vector<LogicalType> types;
  for (const OpenedArray& part : parts) types.push_back(part.logical_type);
  TENFOLD_ASSIGN_OR_RETURN(Paired paired, PairParts(parts, axis, field, meter));
  OpenedArray out;
  TENFOLD_ASSIGN_OR_RETURN(out.logical_type, UnifyTypes(paired.arrays, types, field));
  TENFOLD_ASSIGN_OR_RETURN(out.array, Concatenate(paired.arrays, axis, field));
  SetAxes(paired.axes, out);
  return out;
}

absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Join& join,
                                     EarlierNodes earlier, const std::string& field) {
  TENFOLD_RETURN_IF_ERROR(CheckCount(join.inputs_size(), kMaxGraphNodes, field + ".inputs"));
  if (!join.stack() && !join.name().empty())
    return InvalidField(field + ".name", "only a stack has a new axis to name");
  std::vector<OpenedArray> parts;
  for (const int position : join.inputs()) {
    const OpenedArray& input = earlier[position];
    Axes axes = AxesOf(input);
    Array array = input.array;
    if (join.stack()) {
      TENFOLD_ASSIGN_OR_RETURN(const int axis,
                               NormalizeAxis(join.axis(), std::ssize(axes) + 1, field + ".axis"));
      axes.insert(axes.begin() + axis, {.name = join.name()});
      TENFOLD_ASSIGN_OR_RETURN(array, Reshaped(array, axes));
    }
    parts.push_back(Rearranged(input, std::move(array), axes));
  }
  return Joined(parts, join.axis(), field, opener.meter());
}

absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Take& take,
                                     EarlierNodes earlier, const std::string& field) {
  TENFOLD_RETURN_IF_ERROR(CheckCount(take.indices_size(), kMaxRank, field + ".indices"));
  const auto field_of = [&](size_t at) { return absl::StrCat(field, ".indices[", at, "]"); };
  std::vector<const OpenedArray*> given;
  for (const int position : take.indices()) {
    const OpenedArray& indices = earlier[position];
    if (!indices.logical_type.is_number() || !IsInteger(indices.array.dtype()) ||
        indices.array.dtype() == DType::kBool) {
      return InvalidField(field_of(given.size()), "they must be integers");
    }
    given.push_back(&indices);
  }
  TENFOLD_ASSIGN_OR_RETURN(Paired paired, PairAll(given, field_of));
  Dims shape;
  for (const Array& indices : paired.arrays) {
    TENFOLD_ASSIGN_OR_RETURN(shape, CommonShape(shape, indices.shape(), field + ".indices"));
  }
  std::vector<std::vector<int64_t>> lists(given.size());
  for (size_t at = 0; at < lists.size() && !opener.only_describes(); ++at) {
    TENFOLD_ASSIGN_OR_RETURN(const Array indices,
                             BroadcastTo(paired.arrays[at], shape, field_of(at)));
    TENFOLD_ASSIGN_OR_RETURN(lists[at], ReadIndices(opener, indices, field_of(at)));
  }
  const OpenedArray& input = earlier[take.input()];
  TENFOLD_ASSIGN_OR_RETURN(Array taken,
                           Take(input.array, proto::DecodeDims(take.axes()), lists, field));

  // One list on one axis is a part of that axis. Other indices bring their own axes.
  Axes own = AxesOf(input);
  const Axis* first = &AxisAt(own, take.axes(0));
  paired.axes.resize(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) paired.axes[axis].extent = shape[axis];
  if (shape.size() == 1 && lists.size() == 1) {
    paired.axes[0] = {shape[0], first->name,
                      TakenCoordinate(first->coordinate, std::move(lists[0]), opener.meter())};
  }
  for (const int64_t axis : take.axes()) AxisAt(own, axis).extent = -1;
  Axes axes;
  for (const Axis& axis : own) {
    if (&axis == first) axes.insert(axes.end(), paired.axes.begin(), paired.axes.end());
    if (axis.extent >= 0) axes.push_back(axis);
  }
  if (opener.only_describes()) {
    Dims described;
    for (const Axis& axis : axes) described.push_back(axis.extent);
    TENFOLD_RETURN_IF_ERROR(CheckShape(described, field));
    return Rearranged(input, Placeholder(taken.dtype(), described, taken.may_miss()), axes);
  }
  TENFOLD_ASSIGN_OR_RETURN(taken, Reshaped(taken, axes));
  OpenedArray out = Rearranged(input, std::move(taken), axes);
  out.attrs_json = QuantityOf(input);
  return out;
}

absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Select& select,
                                     EarlierNodes earlier, const std::string& field) {
  const OpenedArray& input = earlier[select.input()];
  Memory& memory = opener.scope().memory;
  Axes axes = AxesOf(input);
  TENFOLD_ASSIGN_OR_RETURN(const PickedIndices all,
                           Locate(axes, select.selectors(), memory, field + ".selectors"));
  // Runs come first, so that lists gather from as little as they can.
  std::vector<View> runs;
  for (const v1::Picked& picked : all) {
    if (!picked.indices().empty()) continue;
    runs.emplace_back(NarrowView{picked.axis(), picked.start(), picked.count()});
    Axis& axis = axes[picked.axis()];
    axis.extent = picked.drops_axis() ? -1 : picked.count();
    axis.coordinate.shown = axis.coordinate.shown.Narrowed({picked.start(), picked.count()});
  }
  TENFOLD_ASSIGN_OR_RETURN(Array array, ApplyViews(input.array, runs));
  for (const v1::Picked& picked : all) {
    if (picked.indices().empty()) continue;
    TENFOLD_RETURN_IF_ERROR(memory.GrowNow(picked.indices_size() * kBytesPerIndex));
    std::vector<int64_t> list(picked.indices().begin(), picked.indices().end());
    TENFOLD_ASSIGN_OR_RETURN(array, Take(array, {picked.axis()}, {list}, field));
    Axis& axis = axes[picked.axis()];
    axis.extent = std::ssize(list);
    axis.coordinate = TakenCoordinate(axis.coordinate, std::move(list), opener.meter());
  }
  if (std::erase_if(axes, [](const Axis& axis) { return axis.extent < 0; }) > 0) {
    TENFOLD_ASSIGN_OR_RETURN(array, Reshaped(array, axes));
  }
  OpenedArray out = Rearranged(input, std::move(array), axes);
  out.attrs_json = input.attrs_json;
  return out;
}

absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Pad& pad, EarlierNodes earlier,
                                     const std::string& field) {
  const OpenedArray& input = earlier[pad.input()];
  if (!v1::Pad::Mode_IsValid(pad.mode())) {
    return InvalidField(field + ".mode", absl::StrCat(static_cast<int>(pad.mode()), " is no Mode"));
  }
  Padding padding = {.mode = static_cast<Padding::Mode>(pad.mode())};
  TENFOLD_ASSIGN_OR_RETURN(padding.value, ValueOf(pad, input, field));
  for (const v1::Pad::Width& width : pad.widths())
    padding.widths.push_back({width.axis(), width.before(), width.after()});
  TENFOLD_ASSIGN_OR_RETURN(Array padded, Pad(input.array, padding, field));
  Axes axes = AxesOf(input);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const int64_t added = padded.shape()[axis] - axes[axis].extent;
    if (added > 0) axes[axis].coordinate = {};
    if (padding.mode != Padding::Mode::kConstant)
      TENFOLD_RETURN_IF_ERROR(opener.scope().memory.GrowNow(added * kBytesPerIndex));
  }
  return Rearranged(input, std::move(padded), axes);
}

absl::StatusOr<OpenedArray> OpenNode(const v1::Shift& shift, EarlierNodes earlier,
                                     const std::string& field) {
  const OpenedArray& input = earlier[shift.input()];
  TENFOLD_ASSIGN_OR_RETURN(const std::optional<Scalar> fill, ValueOf(shift, input, field));
  TENFOLD_ASSIGN_OR_RETURN(Array shifted,
                           Shift(input.array, shift.axis(), shift.by(), fill, field));
  return Rearranged(input, std::move(shifted), AxesOf(input));
}

// As in xarray, a difference has the coordinate of its later element.
absl::StatusOr<OpenedArray> OpenNode(const v1::Diff& diff, EarlierNodes earlier,
                                     const std::string& field) {
  const OpenedArray& input = earlier[diff.input()];
  TENFOLD_RETURN_IF_ERROR(CheckIsNumber(input.logical_type, field + ".input"));
  TENFOLD_ASSIGN_OR_RETURN(Array differences, Diff(input.array, diff.axis(),
                                                   diff.has_order() ? diff.order() : 1, field));
  Axes axes = AxesOf(input);
  Axis& axis = AxisAt(axes, diff.axis());
  const int64_t count = differences.shape()[&axis - axes.data()];
  axis.coordinate.shown = axis.coordinate.shown.Narrowed({axis.extent - count, count});
  return Rearranged(input, std::move(differences), axes);
}

absl::StatusOr<OpenedArray> OpenNode(const Opener& opener, const v1::Placeholder& placeholder,
                                     const std::string& field) {
  if (!opener.only_describes())
    return InvalidField(field, "it has no elements, so only Stat takes it");
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype,
                           proto::DecodeDType(placeholder.dtype(), field + ".dtype"));
  const Dims shape = proto::DecodeDims(placeholder.shape());
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, field + ".shape"));
  if (!placeholder.dims().empty() && placeholder.dims_size() != std::ssize(shape)) {
    return InvalidField(field + ".dims", "there must be one for each axis, or none");
  }
  v1::Tensor typed;
  typed.set_dtype(placeholder.dtype());
  typed.set_logical_type(placeholder.logical_type());
  OpenedArray out{Placeholder(dtype, shape, placeholder.may_miss()),
                  {placeholder.dims().begin(), placeholder.dims().end()}};
  TENFOLD_ASSIGN_OR_RETURN(out.logical_type, proto::DecodeLogicalType(typed, field));
  return out;
}

}  // namespace tenfold::server
