// Which indices of an operand a request reads, worked out backwards from its views. A join then
// opens only the files that hold them. Thread-safe.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/methods/axis_names.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::server {

// All that is read along the axes of one name. Steps pair axes by name, so what holds for an
// expression holds for each of its operands that has the axis at the same extent.
struct NeededIndices {
  std::string name;
  int64_t extent = 0;
  source::IndexRange indices;
};

// Whether it has a join that was opened earlier, outside any concatenation.
bool HasOpenedJoin(const v1::Expression& graph);
bool HasOpenedJoin(const v1::Operand& operand);
bool HasOpenedJoin(const v1::ReduceRequest& request);

// What is read of `source`, if `views` are applied and `needed` is read of the result. An axis that
// is left out may be read whole. Errors name a member of `field`.
absl::StatusOr<std::vector<AxisRange>> RangesRead(
    const OpenedArray& source, const google::protobuf::RepeatedPtrField<v1::View>& views,
    std::span<const NeededIndices> needed, const std::string& field);

// Those of the ranges whose axes have a name of their own.
std::vector<NeededIndices> ByName(const OpenedArray& source, std::span<const AxisRange> ranges);

}  // namespace tenfold::server
