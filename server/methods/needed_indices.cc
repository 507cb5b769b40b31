#include "server/methods/needed_indices.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tenfold/proto/spec.h"

namespace tenfold::server {
namespace {

template <typename Message>
bool NamesOpenedJoin(const Message& message) {
  if (message.has_file())
    return !message.file().concat().empty() && !message.file().version().empty();
  return HasOpenedJoin(message.expression());
}

}  // namespace

bool HasOpenedJoin(const v1::Expression& graph) {
  return std::ranges::any_of(graph.nodes(), [](const v1::Expression::Node& node) {
    return node.has_operand() && NamesOpenedJoin(node.operand());
  });
}
bool HasOpenedJoin(const v1::Operand& operand) { return NamesOpenedJoin(operand); }
bool HasOpenedJoin(const v1::ReduceRequest& request) { return NamesOpenedJoin(request); }

absl::StatusOr<std::vector<AxisRange>> RangesRead(
    const OpenedArray& source, const google::protobuf::RepeatedPtrField<v1::View>& views,
    std::span<const NeededIndices> needed, const std::string& field) {
  TENFOLD_ASSIGN_OR_RETURN(const std::vector<View> decoded, proto::DecodeViews(views, field));
  Dims shape = source.array.shape();
  std::vector<AxisRange> ranges;
  // For each axis of the view so far: the axis of the source that it runs along, if one does.
  std::vector<std::optional<size_t>> along;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    ranges.push_back({axis, {0, shape[axis]}});
    along.emplace_back(axis);
  }
  for (int index = 0; index < views.size(); ++index) {
    const std::string name = absl::StrCat(field, "[", index, "]");
    TENFOLD_ASSIGN_OR_RETURN(
        const auto origins,
        OriginsOf(shape, decoded[index], views[index].reshape().keep_names(), name));
    TENFOLD_ASSIGN_OR_RETURN(shape, ViewShape(shape, decoded[index], name));
    std::vector<std::optional<size_t>> next(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<AxisOrigin>& origin = origins[axis];
      if (!origin || origin->indices.count != shape[axis]) continue;
      const std::optional<size_t> from = next[axis] = along[origin->axis];
      if (from) ranges[*from].indices = ranges[*from].indices.Narrowed(origin->indices);
    }
    along = std::move(next);
  }
  for (size_t axis = 0; axis < shape.size() && !source.dims.empty(); ++axis) {
    const std::optional<size_t> from = along[axis];
    if (!from || shape[axis] == 1 || std::ranges::count(source.dims, source.dims[*from]) != 1)
      continue;
    const auto outer = std::ranges::find(needed, source.dims[*from], &NeededIndices::name);
    if (outer == needed.end() || outer->extent != shape[axis]) continue;
    ranges[*from].indices = ranges[*from].indices.Narrowed(outer->indices);
  }
  return ranges;
}

std::vector<NeededIndices> ByName(const OpenedArray& source, std::span<const AxisRange> ranges) {
  std::vector<NeededIndices> needed;
  for (const auto& [axis, indices] : ranges) {
    if (source.dims.empty() || source.dims[axis].empty()) continue;
    if (std::ranges::count(source.dims, source.dims[axis]) != 1) continue;
    needed.push_back({source.dims[axis], source.array.shape()[axis], indices});
  }
  return needed;
}

}  // namespace tenfold::server
