// The dates that a coordinate's numbers stand for, and dates as text. Thread-safe.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/source/calendar.h"
#include "tenfold/core/source/coordinate.h"

namespace tenfold::axes {

inline constexpr int64_t kSecondsInDay = 86'400;

// Rounds toward minus infinity. Precondition: the divisor is positive.
constexpr int64_t FloorDivide(int64_t number, int64_t divisor) {
  return number / divisor - (number % divisor < 0 ? 1 : 0);
}

// Since 1970 began in some calendar.
struct Instant {
  int64_t second = 0;
  int64_t nanosecond = 0;  // From 0 to 999,999,999.

  auto operator<=>(const Instant&) const = default;
  [[nodiscard]] int64_t day() const { return FloorDivide(second, kSecondsInDay); }
  [[nodiscard]] int64_t second_of_day() const { return second - day() * kSecondsInDay; }
};

struct Dates {
  source::Calendar calendar;
  std::vector<std::optional<Instant>> instants;  // Nothing for NaN, NaT or beyond a million years.
};

// Nothing unless its units are those of dates. Floats are rounded to microseconds, as in cftime.
std::optional<Dates> DatesOf(const source::Coordinate& coordinate);

// ISO 8601: "2020-01-31T06:00:00", with a fraction only if there is one.
std::string FormatDate(const source::Calendar& calendar, const Instant& instant);

// The last field that a date gives.
enum class Resolution : uint8_t { kYear, kMonth, kDay, kHour, kMinute, kSecond, kFraction };

// The least that tells the instant from midnight.
Resolution ResolutionOf(const Instant& instant);

// All the time that a partial date covers.
struct Period {
  Instant first;
  Instant last;
  Resolution resolution = Resolution::kYear;
};

// "2020", "2020-07", "2020-07-31T06", "2020-07-31 06:30:00.5" and so on.
absl::StatusOr<Period> ParsePeriod(const source::Calendar& calendar, std::string_view text);

}  // namespace tenfold::axes
