#include "tenfold/core/graph/rearrange.h"

#include <bitset>

#include "absl/strings/str_cat.h"
#include "tenfold/core/graph/evaluation.h"
#include "tenfold/core/graph/selection.h"
#include "tenfold/core/graph/source.h"
#include "tenfold/core/tensor/float_modes.h"

namespace tenfold {
namespace {

using graph::NodePtr;

// The padding of the modes that copy elements is listed index by index.
constexpr int64_t kMaxCopiedPadding = int64_t{1} << 20;

std::string Member(std::string_view field, const std::string& name) {
  return std::string(field) + "." + name;
}

Array Narrow(const Array& array, int64_t axis, int64_t start, int64_t length) {
  graph::Box box = {Dims(array.shape().size(), 0), array.shape()};
  box.origin[axis] = start;
  box.shape[axis] = length;
  return Array(graph::Slice(array.node(), box));
}

// Refuses an axis that `seen` has, and adds it.
absl::StatusOr<int> NewAxis(int64_t given, const Dims& shape, std::bitset<kMaxRank>& seen,
                            const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, std::ssize(shape), field));
  if (seen[axis]) return InvalidField(field, absl::StrCat("axis ", axis, " is given twice"));
  seen.set(axis);
  return axis;
}

// `count` indices along `axis` that all hold `value`, or else are missing.
absl::StatusOr<Array> Constants(const Array& like, int axis, int64_t count,
                                const std::optional<Scalar>& value, const std::string& field) {
  const DefaultFloatEnvironment environment;
  if (value && !ToElement(*value, like.dtype())) {
    return InvalidField(field, absl::StrCat(FormatScalar(*value), " is not a value of ",
                                            std::string(NameOf(like.dtype())),
                                            "; leave it out for missing elements, or use astype"));
  }
  Dims shape = like.shape();
  shape[axis] = count;
  TENFOLD_RETURN_IF_ERROR(CheckShape(shape, field));
  return Array(graph::Masked(graph::Filled(value.value_or(int64_t{0}), like.dtype(), shape),
                             value ? nullptr : graph::Filled(int64_t{1}, DType::kBool, shape)));
}

// The index whose element a mode repeats at `index`, which lies outside the extent.
int64_t IndexRepeated(Padding::Mode mode, int64_t index, int64_t extent) {
  using enum Padding::Mode;
  if (mode == kEdge || extent == 1) return index < 0 ? 0 : extent - 1;
  const int64_t period = mode == kWrap ? extent : mode == kReflect ? 2 * extent - 2 : 2 * extent;
  const int64_t phase = (index % period + period) % period;
  return phase < extent ? phase : mode == kReflect ? period - phase : period - 1 - phase;
}

// The indices from `first` on that a padding adds.
absl::StatusOr<Array> Margin(const Array& array, int axis, Range added, const Padding& padding,
                             std::string_view field) {
  if (padding.mode == Padding::Mode::kConstant) {
    return Constants(array, axis, added.count, padding.value, Member(field, "value"));
  }
  if (array.shape()[axis] == 0) {
    return InvalidField(Member(field, "mode"), "an empty axis can be padded only with a constant");
  }
  if (added.count > kMaxCopiedPadding) {
    return InvalidField(Member(field, "widths"), absl::StrCat(added.count, " is over the limit of ",
                                                              kMaxCopiedPadding, " for this mode"));
  }
  std::vector<int64_t> indices(added.count);
  for (int64_t i = 0; i < added.count; ++i) {
    indices[i] = IndexRepeated(padding.mode, added.first + i, array.shape()[axis]);
  }
  return Array(graph::Selected(array.node(), {{axis}, {std::move(indices)}}));
}

}  // namespace

absl::StatusOr<Array> Take(const Array& array, const Dims& axes,
                           std::vector<std::vector<int64_t>> indices, std::string_view field) {
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, field));
  if (axes.empty() || axes.size() != indices.size()) {
    return InvalidField(Member(field, "axes"), "give one or more, with indices for each");
  }
  graph::Points points = {{}, std::move(indices)};
  std::bitset<kMaxRank> seen;
  for (size_t i = 0; i < axes.size(); ++i) {
    TENFOLD_ASSIGN_OR_RETURN(const int axis, NewAxis(axes[i], array.shape(), seen,
                                                     Member(field, absl::StrCat("axes[", i, "]"))));
    points.axes.push_back(axis);
    const std::string name = Member(field, absl::StrCat("indices[", i, "]"));
    if (std::ssize(points.indices[i]) != points.size()) {
      return InvalidField(name, "each axis needs the same number of indices");
    }
    const int64_t extent = array.shape()[axis];
    for (int64_t& index : points.indices[i]) {
      if (index < -extent || index >= extent) {
        return InvalidField(name, absl::StrCat("index ", index, " is out of bounds for axis ", axis,
                                               " of extent ", extent));
      }
      index += index < 0 ? extent : 0;
    }
  }
  TENFOLD_RETURN_IF_ERROR(CheckShape(points.ShapeFrom(array.shape()), field));
  return Array(graph::Selected(array.node(), std::move(points)));
}

absl::StatusOr<Array> Pad(const Array& array, const Padding& padding, std::string_view field) {
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, field));
  if (padding.value && padding.mode != Padding::Mode::kConstant) {
    return InvalidField(Member(field, "value"), "only the constant mode takes one");
  }
  Array padded = array;
  std::bitset<kMaxRank> seen;
  for (const Padding::Width& width : padding.widths) {
    const std::string name = Member(field, absl::StrCat("widths[", seen.count(), "]"));
    TENFOLD_ASSIGN_OR_RETURN(const int axis,
                             NewAxis(width.axis, array.shape(), seen, name + ".axis"));
    if (width.before < 0 || width.after < 0)
      return InvalidField(name, "a width cannot be negative");
    std::vector<Array> parts;
    if (width.before > 0) {
      TENFOLD_ASSIGN_OR_RETURN(parts.emplace_back(),
                               Margin(padded, axis, {-width.before, width.before}, padding, field));
    }
    parts.push_back(padded);
    if (width.after > 0) {
      TENFOLD_ASSIGN_OR_RETURN(
          parts.emplace_back(),
          Margin(padded, axis, {array.shape()[axis], width.after}, padding, field));
    }
    TENFOLD_ASSIGN_OR_RETURN(padded, Concatenate(parts, axis, field));
  }
  return padded;
}

absl::StatusOr<Array> Shift(const Array& array, int64_t axis, int64_t by,
                            const std::optional<Scalar>& fill, std::string_view field) {
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, field));
  TENFOLD_ASSIGN_OR_RETURN(axis,
                           NormalizeAxis(axis, std::ssize(array.shape()), Member(field, "axis")));
  const int64_t extent = array.shape()[axis];
  by = std::clamp(by, -extent, extent);
  const Array kept = Narrow(array, axis, std::max<int64_t>(-by, 0), extent - std::abs(by));
  const Padding::Width width = {axis, std::max<int64_t>(by, 0), std::max<int64_t>(-by, 0)};
  return Pad(kept, {.widths = {width}, .value = fill}, field);
}

absl::StatusOr<Array> Diff(const Array& array, int64_t axis, int64_t order,
                           std::string_view field) {
  TENFOLD_RETURN_IF_ERROR(CheckArray(array, field));
  TENFOLD_ASSIGN_OR_RETURN(axis,
                           NormalizeAxis(axis, std::ssize(array.shape()), Member(field, "axis")));
  if (order < 0 || order > kMaxDiffOrder) {
    return InvalidField(Member(field, "order"),
                        absl::StrCat("it is ", order, "; it must be from 0 to ", kMaxDiffOrder));
  }
  Array differences = array;
  for (int64_t done = 0; done < order && differences.shape()[axis] > 0; ++done) {
    // Each order would otherwise double the steps.
    if (done > 0) {
      const NodePtr checkpointed = graph::CheckpointedIfCostly(differences.node());
      differences = Array(checkpointed != differences.node()
                              ? checkpointed
                              : graph::Leaf(graph::Evaluated(differences.node())));
    }
    const int64_t count = differences.shape()[axis] - 1;
    const std::array pair = {Narrow(differences, axis, 1, count),
                             Narrow(differences, axis, 0, count)};
    TENFOLD_ASSIGN_OR_RETURN(
        differences, ApplyStep(array.dtype() == DType::kBool ? "not_equal" : "subtract", pair,
                               std::nullopt, field));
  }
  return differences;
}

absl::Status Coarsen(const Coarsening& coarsening, Input& input, ReduceSpec& spec,
                     std::string_view field) {
  if (spec.axes || spec.keepdims || spec.batch_rank != 0 || input.labels) {
    return InvalidField(
        field, "the windows are the groups, so it takes no axes, keepdims, batch axes or labels");
  }
  const Dims shape = input.values.shape();
  Dims sizes(shape.size(), 0);
  SliceView trimming = {std::vector<SliceView::Range>(shape.size())};
  Padding padding;
  std::bitset<kMaxRank> seen;
  for (const auto& [given, size] : coarsening.windows) {
    const std::string name = Member(field, absl::StrCat("windows[", seen.count(), "]"));
    TENFOLD_ASSIGN_OR_RETURN(const int axis, NewAxis(given, shape, seen, name + ".axis"));
    if (size < 1)
      return InvalidField(name + ".size", absl::StrCat("it is ", size, "; it must be 1 or more"));
    sizes[axis] = size;
    const int64_t rest = shape[axis] % size;
    if (rest == 0) continue;
    if (coarsening.boundary == Coarsening::Boundary::kExact) {
      return InvalidField(name + ".size",
                          absl::StrCat(size, " does not divide the extent ", shape[axis],
                                       "; set the boundary to trim or pad"));
    }
    if (coarsening.boundary == Coarsening::Boundary::kTrim)
      trimming.ranges[axis].stop = shape[axis] - rest;
    if (coarsening.boundary == Coarsening::Boundary::kPad)
      padding.widths.push_back({axis, 0, size - rest});
  }
  const auto into_windows = [&](Array& operand) -> absl::Status {
    TENFOLD_ASSIGN_OR_RETURN(operand, ApplyViews(operand, std::vector<View>{trimming}));
    TENFOLD_ASSIGN_OR_RETURN(operand, Pad(operand, padding, field));
    Dims split;
    spec.axes.emplace();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      split.push_back(operand.shape()[axis] / std::max<int64_t>(sizes[axis], 1));
      if (sizes[axis] == 0) continue;
      spec.axes->push_back(std::ssize(split));
      split.push_back(sizes[axis]);
    }
    TENFOLD_ASSIGN_OR_RETURN(operand, ApplyViews(operand, std::vector<View>{ReshapeView{split}}));
    return absl::OkStatus();
  };
  for (std::optional<Array>* operand : {&input.mask, &input.second, &input.weights}) {
    if (*operand) TENFOLD_RETURN_IF_ERROR(into_windows(**operand));
  }
  return into_windows(input.values);
}

}  // namespace tenfold
