#include "server/methods/axis_names.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tenfold::server {
namespace {

using Origins = std::vector<std::optional<AxisOrigin>>;

absl::StatusOr<Origins> OriginsOfUnitReshape(const Dims& from, const Dims& to,
                                             const std::string& field) {
  Dims before = from;
  Dims after = to;
  for (Dims* shape : {&before, &after}) {
    shape->erase(std::remove(shape->begin(), shape->end(), 1), shape->end());
  }
  if (before != after) {
    return InvalidField(field + ".reshape.keep_names",
                        absl::StrCat("from ", FormatShape(from), " to ", FormatShape(to),
                                     " does more than add or drop axes of extent 1"));
  }
  Origins origins(to.size());
  size_t old = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (from[old] == 1) ++old;
    origins[axis] = {old++, {0, to[axis]}};
  }
  return origins;
}

// Which indices of one axis a slice or a narrowing keeps. Precondition: the view is valid.
source::IndexRange IndicesKept(const Dims& shape, const View& view, size_t axis) {
  const source::IndexRange all{0, shape[axis]};
  if (const auto* narrow = std::get_if<NarrowView>(&view)) {
    const auto narrowed =
        static_cast<size_t>((narrow->axis + std::ssize(shape)) % std::ssize(shape));
    return narrowed == axis ? source::IndexRange{narrow->start, narrow->length} : all;
  }
  const auto& ranges = std::get<SliceView>(view).ranges;
  if (axis >= ranges.size()) return all;
  const Layout line = Layout::RowMajor(DType::kUint8, {shape[axis]});
  const View slice = SliceView{{ranges[axis]}};
  const Layout kept = ViewLayout(line, {&slice, 1}).value().value_or(line);
  return {kept.offset, kept.shape[0], kept.shape[0] > 1 ? kept.strides[0] : 1};
}

}  // namespace

Axes AxesOf(const OpenedArray& opened) {
  Axes axes(opened.array.shape().size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis].extent = opened.array.shape()[axis];
    if (!opened.dims.empty()) axes[axis].name = opened.dims[axis];
    if (!opened.coordinates.empty()) axes[axis].coordinate = opened.coordinates[axis];
  }
  return axes;
}

AxisNames NamesOf(const Axes& axes) {
  AxisNames names;
  if (std::ranges::any_of(axes, [](const Axis& axis) { return !axis.name.empty(); })) {
    for (const Axis& axis : axes) names.push_back(axis.name);
  }
  return names;
}

void SetAxes(const Axes& axes, OpenedArray& opened) {
  opened.dims = NamesOf(axes);
  opened.coordinates.clear();
  if (std::ranges::any_of(axes,
                          [](const Axis& axis) { return axis.coordinate.whole != nullptr; })) {
    for (const Axis& axis : axes) opened.coordinates.push_back(axis.coordinate);
  }
}

absl::StatusOr<Origins> OriginsOf(const Dims& shape, const View& view, bool keeps_names,
                                  const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(const Dims viewed, ViewShape(shape, view, field));
  if (keeps_names) return OriginsOfUnitReshape(shape, viewed, field);
  Origins origins(viewed.size());
  if (std::holds_alternative<ReshapeView>(view)) return origins;
  const int64_t rank = std::ssize(shape);
  const size_t added = viewed.size() - shape.size();
  for (size_t axis = added; axis < viewed.size(); ++axis) {
    if (const auto* transpose = std::get_if<TransposeView>(&view)) {
      const int64_t from = transpose->permutation ? (*transpose->permutation)[axis]
                                                  : -1 - static_cast<int64_t>(axis);
      origins[axis] = {static_cast<size_t>((from + rank) % rank), {0, viewed[axis]}};
    } else if (std::holds_alternative<BroadcastView>(view)) {
      origins[axis] = {axis - added, {0, shape[axis - added]}};
    } else {
      origins[axis] = {axis, IndicesKept(shape, view, axis)};
    }
  }
  return origins;
}

absl::StatusOr<size_t> FindNamedAxis(const AxisNames& names, const std::string& name,
                                     const std::string& field) {
  const auto matches = name.empty() ? 0 : std::ranges::count(names, name);
  // Replies and saves call an axis without a name "dim_0" or the like. With no names at all the
  // rank is not known, so the caller checks the number.
  for (size_t axis = 0; matches == 0 && axis < (names.empty() ? kMaxRank : names.size()); ++axis) {
    if ((names.empty() || names[axis].empty()) && name == absl::StrCat("dim_", axis)) return axis;
  }
  if (matches != 1) {
    const auto quote = [](std::string* out, const std::string& text) { *out += Quoted(text); };
    return InvalidField(
        field,
        absl::StrCat(matches == 0 ? "no axis is called " : "several axes are called ", Quoted(name),
                     names.empty() ? "; the input's axes have no names" : "; the names are ",
                     absl::StrJoin(names, ", ", quote)));
  }
  return std::ranges::find(names, name) - names.begin();
}

absl::Status AddNamedAxis(const AxisNames& names, const std::string& name, ReduceSpec& spec,
                          const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(const int64_t axis, FindNamedAxis(names, name, field));
  if (!spec.axes) spec.axes = Dims();
  if (axis < spec.batch_rank) {
    spec.batch_axes.push_back(axis);
  } else {
    spec.axes->push_back(axis - std::max<int64_t>(spec.batch_rank, 0));
  }
  return absl::OkStatus();
}

}  // namespace tenfold::server
