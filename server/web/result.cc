#include "server/web/result.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::web {
namespace {

// Copies a box into its place, in runs that lie together there.
absl::Status CopyBox(const v1::Tensor& encoded, const proto::Payloads& payloads, const Dims& origin,
                     Tensor& whole) {
  TENFOLD_ASSIGN_OR_RETURN(const TensorView box, proto::DecodeTensor(encoded, &payloads, "block"));
  const Dims& shape = box.layout.shape;
  const Dims strides = Layout::RowMajor(whole.dtype(), whole.shape()).strides;
  size_t outer = shape.size();
  int64_t run = 1;
  while (outer > 0 && run == strides[outer - 1]) run *= shape[--outer];
  const int64_t size = SizeOf(whole.dtype());
  for (int64_t first = 0; first < ElementCount(shape); first += run) {
    int64_t place = 0;
    int64_t rest = first;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      place += (origin[axis] + rest % shape[axis]) * strides[axis];
    TENFOLD_RETURN_IF_ERROR(
        CopyElements(box, first, whole.mutable_bytes().subspan(place * size, run * size)));
  }
  return absl::OkStatus();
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

int64_t LabelledResult::BytesFor(const v1::ComputeResponse& first) {
  int64_t bytes = 0;
  for (const v1::StatResponse& stat : first.outputs()) {
    const int64_t each = SizeOf(static_cast<DType>(stat.dtype())) + 1;
    bytes = SaturatingAdd(bytes,
                          SaturatingMultiply(ElementCount(proto::DecodeDims(stat.shape())), each));
  }
  return bytes;
}

absl::Status LabelledResult::Start(const v1::ComputeResponse& first, const Query& query) {
  axes = AxesToShow(first.outputs(0), query.point_axes);
  for (const v1::StatResponse& stat : first.outputs()) {
    TENFOLD_ASSIGN_OR_RETURN(const DType dtype, proto::DecodeDType(stat.dtype(), "dtype"));
    variables.push_back(
        {query.names[variables.size()], &stat, Tensor(dtype, proto::DecodeDims(stat.shape()))});
  }
  return absl::OkStatus();
}

absl::Status LabelledResult::Add(const v1::ComputeResponse::Block& block,
                                 const proto::Payloads& payloads) {
  Variable& variable = variables[block.output()];
  const Dims origin = proto::DecodeDims(block.origin());
  TENFOLD_RETURN_IF_ERROR(CopyBox(block.values(), payloads, origin, variable.values));
  if (!block.has_missing()) return absl::OkStatus();
  if (!variable.missing) {
    variable.missing.emplace(DType::kBool, variable.values.shape());
    std::ranges::fill(variable.missing->mutable_bytes(), std::byte{0});
  }
  return CopyBox(block.missing(), payloads, origin, *variable.missing);
}

}  // namespace tenfold::web
