// The names that a file gives its axes: what becomes of them, and what they select. Thread-safe.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"

namespace tenfold::server {

// One for each axis, where an empty one is no name; or none at all.
using AxisNames = std::vector<std::string>;

// An axis keeps its name through any view but a reshape, which drops them all.
// Precondition: the views are valid.
AxisNames NamesAfter(AxisNames names, Dims shape, std::span<const View> views);

// The names of arrays that broadcast together to `rank`. An axis that they name differently has
// none.
AxisNames CommonNames(std::span<const AxisNames> all, size_t rank);

// The views that put each axis where `target` has its name. There are none unless `target` names
// every axis whose extent is not 1.
std::vector<View> AligningViews(const AxisNames& names, const Dims& shape, const AxisNames& target);

// Adds the axis called `name` to those that `spec` reduces. Errors name `field`.
absl::Status AddNamedAxis(const AxisNames& names, const std::string& name, ReduceSpec& spec,
                          const std::string& field);

}  // namespace tenfold::server
