#include "server/web/result.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::web {
namespace {

absl::StatusOr<std::span<const std::byte>> BytesOf(const v1::Tensor& encoded,
                                                   const proto::Payloads& payloads) {
  TENFOLD_ASSIGN_OR_RETURN(const TensorView view, proto::DecodeTensor(encoded, &payloads, "block"));
  const int64_t size = view.bytes->size();
  return std::span(view.bytes->InPlace(0, size), size);
}

// The ways to give each axis of a result by its number in the array: from the start, and the end.
std::vector<std::array<int64_t, 2>> NumbersOfKept(int64_t kept,
                                                  const std::vector<int64_t>& reduced) {
  const int64_t rank = kept + std::ssize(reduced);
  std::vector<std::array<int64_t, 2>> numbers;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(reduced, axis) + std::ranges::count(reduced, axis - rank) == 0)
      numbers.push_back({axis, axis - rank});
  }
  return numbers;
}

}  // namespace

std::vector<LabelledAxis> AxesToShow(const v1::StatResponse& stat, const Query& query) {
  const auto numbers =
      NumbersOfKept(stat.shape_size(), query.reduced_axes.value_or(std::vector<int64_t>()));
  const auto is_picked = [&](const std::string& name) {
    return std::ranges::count(query.point_axes, name) > 0;
  };
  std::vector<LabelledAxis> axes;
  for (int axis = 0; axis < stat.shape_size(); ++axis) {
    const auto [number, from_end] = numbers[axis];
    std::string name = axis < stat.dims_size() ? stat.dims(axis) : "";
    if (name.empty()) name = absl::StrCat("dim_", number);
    const bool is_picked_by_number = query.reduced_axes && (is_picked(absl::StrCat(number)) ||
                                                            is_picked(absl::StrCat(from_end)));
    const bool is_point = stat.shape(axis) == 1 && (is_picked(name) || is_picked_by_number);
    while (std::ranges::count(axes, name, &LabelledAxis::name) > 0) name += '_';
    axes.push_back({std::move(name), stat.shape(axis), nullptr, is_point});
  }
  for (const v1::Coordinate& coordinate : stat.coordinates())
    axes[coordinate.axis()].coordinate = &coordinate;
  // A position has no label to be told.
  std::erase_if(axes, [](const auto& axis) { return axis.is_point && axis.coordinate == nullptr; });
  return axes;
}

absl::Status LabelledResult::Start(const v1::ComputeResponse& first, const Query& query) {
  axes = AxesToShow(first.outputs(0), query);
  for (const v1::StatResponse& stat : first.outputs()) {
    TENFOLD_ASSIGN_OR_RETURN(const DType dtype, proto::DecodeDType(stat.dtype(), "dtype"));
    variables.push_back({query.names[variables.size()], &stat, dtype,
                         LogicalTypeNamed(stat.logical_type()).value_or(LogicalType())});
  }
  return absl::OkStatus();
}

absl::Status LabelledResult::Add(const v1::ComputeResponse::Block& block,
                                 const proto::Payloads& payloads) {
  Variable& variable = variables[block.output()];
  TENFOLD_ASSIGN_OR_RETURN(variable.values, BytesOf(block.values(), payloads));
  if (block.has_missing()) {
    TENFOLD_ASSIGN_OR_RETURN(variable.missing, BytesOf(block.missing(), payloads));
  }
  return absl::OkStatus();
}

}  // namespace tenfold::web
