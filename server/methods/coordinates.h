// What requests ask of their axes' coordinates: to select by them, to group and weight by them, and
// to be told them. Each function reads the coordinates that it needs, and charges the call for
// that.
#pragma once

#include <string>

#include "server/methods/axis_names.h"
#include "server/methods/memory.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::server {

using Selectors = google::protobuf::RepeatedPtrField<v1::Selector>;
using PickedIndices = google::protobuf::RepeatedPtrField<v1::Picked>;

// One for each selector. Errors name a member of `field`.
absl::StatusOr<PickedIndices> Locate(const Axes& axes, const Selectors& selectors, Memory& memory,
                                     const std::string& field);

struct CalendarLabels {
  size_t axis = 0;  // That of the dates.
  Array labels;     // They broadcast along the others.
  Axis groups;      // The axis that the result has for them.
};

// For a spec's `group_by` and `weight_by`, which errors name.
absl::StatusOr<CalendarLabels> LabelsBy(const Axes& axes, const std::string& group_by,
                                        Memory& memory);
absl::StatusOr<Array> WeightsBy(const Axes& axes, const std::string& weight_by, Memory& memory);

absl::Status AddCoordinates(const Axes& axes, Memory& memory, v1::StatResponse& stat);

}  // namespace tenfold::server
