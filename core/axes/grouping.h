// Labels that put dates into groups, by a field of the calendar or by period. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/source/coordinate.h"

namespace tenfold::axes {

// The most periods from an axis's first date to its last.
inline constexpr int64_t kMaxPeriods = int64_t{1} << 20;

struct Grouping {
  Tensor labels;              // int32, for each date. One that is missing has -1.
  source::Coordinate groups;  // What each label stands for.
  std::string name;           // Of the groups' axis. Periods have none, and keep that of the dates.
};

// `rule` is a field such as "month", whose groups are the values that occur, or a period such as
// "monthly" or "5D", whose groups run without gaps.
absl::StatusOr<Grouping> GroupDates(const source::Coordinate& coordinate, const std::string& rule);
// If it is neither, an error that lists them.
absl::Status CheckGroupingRule(const std::string& rule);

}  // namespace tenfold::axes
