// The calendars of CF, as conversions between dates and counts of days. Years are numbered as in
// ISO 8601, so the one before 1 is 0. Immutable and thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenfold::source {

struct Date {
  int64_t year = 1970;
  int month = 1;
  int day = 1;

  auto operator<=>(const Date&) const = default;
};

// One name for each calendar that has several. No name at all is "standard".
std::string CanonicalCalendar(std::string name);

// Its years must lie within three million of year 0.
class Calendar {
 public:
  static std::optional<Calendar> Named(const std::string& name);

  // Counted from this calendar's 1970-01-01. A day past the end of its month runs into the next.
  // Precondition: the month is from 1 to 12.
  [[nodiscard]] int64_t DayOf(const Date& date) const;
  [[nodiscard]] Date DateOf(int64_t day) const;
  [[nodiscard]] bool Has(const Date& date) const;

 private:
  enum class Kind : uint8_t { kStandard, kGregorian, kJulian, kNoLeap, kAllLeap, k360Day };

  explicit Calendar(Kind kind) : kind_(kind), epoch_(Count(kind, Date())) {}
  static int64_t Count(Kind kind, const Date& date);

  Kind kind_;
  int64_t epoch_;
};

}  // namespace tenfold::source
