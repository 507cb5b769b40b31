// The one rule for which axes of two arrays are paired: by name where they have names, and never
// where their names or their coordinates disagree. Roles, steps and concatenations all use it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/methods/axis_names.h"

namespace tenfold::server {

// Puts each axis of `operand` where `axes` has it, and adds to those the names and coordinates that
// only it has. Extents are left for the caller to check. Errors name `field`.
absl::StatusOr<Array> PairWith(Axes& axes, const OpenedArray& operand, const std::string& field);

// Adds an axis of extent 1 at the end of `input` for each named one that only `operand` has. It
// adds none unless the two share a `reduced` axis; or if the operand lacks a reduced axis as long
// as one of its own, since those are likely two names for one.
absl::Status AddOwnAxes(OpenedArray& input, const OpenedArray& operand, const AxisNames& reduced);

struct Paired {
  std::vector<Array> arrays;
  Axes axes;  // Of the array that they make together.
};

// For arrays that broadcast together. They take the order of the first named one of the highest
// rank. `field_of` gives what an error about one of them names.
absl::StatusOr<Paired> PairAll(std::span<const OpenedArray* const> operands,
                               absl::FunctionRef<std::string(size_t)> field_of);

// For the parts of a concatenation along `axis`. Errors name a member of `field`.
absl::StatusOr<Paired> PairParts(std::span<const OpenedArray> parts, int64_t axis,
                                 const std::string& field, const MemoryMeter& meter);

// Refuses a coordinate that disagrees with the one that `axis` has. If `broadcasts`, one of them
// may be a single value that is to be repeated. Errors name `field`.
absl::Status CheckSameCoordinate(const Axis& axis, const source::AxisCoordinate& other,
                                 bool broadcasts, const std::string& field);

}  // namespace tenfold::server
