// The units of a CF time coordinate, such as "hours since 1900-01-01 00:00:00". Thread-safe.
#pragma once

#include <optional>
#include <string>

namespace tenfold::source {

struct TimeUnits {
  // Since 1970 began in the same calendar.
  [[nodiscard]] double Seconds(double value) const { return origin + value * step; }

  double step = 1;
  double origin = 0;
};

// One name for each calendar that has several. "" is "standard".
std::string CanonicalCalendar(std::string calendar);

// Nothing if either is not understood.
std::optional<TimeUnits> ParseTimeUnits(const std::string& units, const std::string& calendar);

}  // namespace tenfold::source
