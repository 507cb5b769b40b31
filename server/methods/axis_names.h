// The names and coordinates that a file gives its axes: what views make of them, and what they
// select. Thread-safe.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"
#include "tenfold/core/source/source.h"

namespace tenfold::server {

// One for each axis, where an empty one is no name; or none at all.
using AxisNames = std::vector<std::string>;

// What is known of one axis.
struct Axis {
  int64_t extent = 1;
  std::string name;
  source::AxisCoordinate coordinate;
};
using Axes = std::vector<Axis>;

Axes AxesOf(const OpenedArray& opened);
AxisNames NamesOf(const Axes& axes);
// Gives `opened` these names and coordinates.
void SetAxes(const Axes& axes, OpenedArray& opened);

// Where an axis of a view comes from.
struct AxisOrigin {
  size_t axis = 0;
  source::IndexRange indices;
};

// The origin of each axis of the view of an array of `shape`. An axis that a broadcast adds has
// none, and one that it stretches has fewer indices than its extent. After a reshape none has one,
// unless it `keeps_names`: it then only adds or drops axes of
// extent 1, which lose theirs. Errors name a member of `field`.
absl::StatusOr<std::vector<std::optional<AxisOrigin>>> OriginsOf(const Dims& shape,
                                                                 const View& view, bool keeps_names,
                                                                 const std::string& field);

// Errors name `field`.
absl::StatusOr<size_t> FindNamedAxis(const AxisNames& names, const std::string& name,
                                     const std::string& field);

// Adds the axis called `name` to those that `spec` reduces. Errors name `field`.
absl::Status AddNamedAxis(const AxisNames& names, const std::string& name, ReduceSpec& spec,
                          const std::string& field);

}  // namespace tenfold::server
