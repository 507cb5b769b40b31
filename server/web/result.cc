#include "server/web/result.h"

#include <algorithm>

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

}  // namespace

std::vector<LabelledAxis> AxesToShow(const v1::StatResponse& stat,
                                     const std::vector<std::string>& point_axes) {
  std::vector<LabelledAxis> axes;
  for (int axis = 0; axis < stat.shape_size(); ++axis) {
    std::string name = axis < stat.dims_size() ? stat.dims(axis) : "";
    const bool is_point = stat.shape(axis) == 1 && std::ranges::count(point_axes, name) > 0;
    if (name.empty()) name = absl::StrCat("dim_", axis);
    while (std::ranges::count(axes, name, &LabelledAxis::name) > 0) name += '_';
    axes.push_back({std::move(name), stat.shape(axis), nullptr, is_point});
  }
  for (const v1::Coordinate& coordinate : stat.coordinates())
    axes[coordinate.axis()].coordinate = &coordinate;
  return axes;
}

absl::Status LabelledResult::Start(const v1::ComputeResponse& first, const Query& query) {
  axes = AxesToShow(first.outputs(0), query.point_axes);
  for (const v1::StatResponse& stat : first.outputs()) {
    TENFOLD_ASSIGN_OR_RETURN(const DType dtype, proto::DecodeDType(stat.dtype(), "dtype"));
    variables.push_back({query.names[variables.size()], &stat, dtype});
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
