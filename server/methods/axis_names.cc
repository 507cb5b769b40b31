#include "server/methods/axis_names.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tenfold::server {
namespace {

AxisNames NoneIfAllEmpty(AxisNames names) {
  if (std::ranges::all_of(names, &std::string::empty)) names.clear();
  return names;
}

}  // namespace

AxisNames NamesAfter(AxisNames names, Dims shape, std::span<const View> views) {
  if (names.empty()) return names;
  for (const View& view : views) {
    const Dims next = *ViewShape(shape, view, "");
    if (std::holds_alternative<ReshapeView>(view)) return {};
    if (const auto* transpose = std::get_if<TransposeView>(&view)) {
      const AxisNames old = names;
      const int64_t rank = std::ssize(names);
      for (int64_t axis = 0; axis < rank; ++axis) {
        const int64_t from = transpose->permutation ? (*transpose->permutation)[axis] : -1 - axis;
        names[axis] = old[(from + rank) % rank];
      }
    } else {
      names.insert(names.begin(), next.size() - shape.size(), "");
    }
    shape = next;
  }
  return NoneIfAllEmpty(std::move(names));
}

AxisNames CommonNames(std::span<const AxisNames> all, size_t rank) {
  AxisNames out(rank);
  std::vector<bool> disputed(rank);
  for (const AxisNames& names : all) {
    for (size_t i = 0; i < names.size() && names.size() <= rank; ++i) {
      const size_t axis = rank - names.size() + i;
      if (names[i].empty() || names[i] == out[axis]) continue;
      disputed[axis] = disputed[axis] || !out[axis].empty();
      out[axis] = disputed[axis] ? "" : names[i];
    }
  }
  return NoneIfAllEmpty(std::move(out));
}

std::vector<View> AligningViews(const AxisNames& names, const Dims& shape,
                                const AxisNames& target) {
  if (names.empty() || target.empty() || names == target) return {};
  Dims places(shape.size(), -1);
  Dims aligned(target.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const std::string& name = names[axis];
    if (name.empty() || std::ranges::count(target, name) != 1 ||
        std::ranges::count(names, name) != 1) {
      return {};
    }
    places[axis] = std::ranges::find(target, name) - target.begin();
    aligned[places[axis]] = shape[axis];
  }
  Dims order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t axis) { return places[axis]; });
  return {TransposeView{order}, ReshapeView{aligned}};
}

absl::Status AddNamedAxis(const AxisNames& names, const std::string& name, ReduceSpec& spec,
                          const std::string& field) {
  const auto matches = name.empty() ? 0 : std::ranges::count(names, name);
  if (matches != 1) {
    const auto quote = [](std::string* out, const std::string& text) { *out += Quoted(text); };
    return InvalidField(
        field,
        absl::StrCat(matches == 0 ? "no axis is called " : "several axes are called ", Quoted(name),
                     names.empty() ? "; the input's axes have no names" : "; the names are ",
                     absl::StrJoin(names, ", ", quote)));
  }
  const int64_t axis = std::ranges::find(names, name) - names.begin();
  if (!spec.axes) spec.axes = Dims();
  if (axis < spec.batch_rank) {
    spec.batch_axes.push_back(axis);
  } else {
    spec.axes->push_back(axis - std::max<int64_t>(spec.batch_rank, 0));
  }
  return absl::OkStatus();
}

}  // namespace tenfold::server
