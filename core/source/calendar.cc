#include "tenfold/core/source/calendar.h"

#include <utility>

#include "absl/strings/ascii.h"

namespace tenfold::source {
namespace {

// In the standard calendar it follows the Julian 1582-10-04.
constexpr Date kFirstGregorianDate = {1582, 10, 15};

}  // namespace

std::string CanonicalCalendar(std::string name) {
  absl::AsciiStrToLower(&name);
  if (name.empty() || name == "gregorian") return "standard";
  if (name == "365_day") return "noleap";
  return name == "366_day" ? "all_leap" : name;
}

std::optional<Calendar> Calendar::Named(const std::string& name) {
  const std::string canonical = CanonicalCalendar(name);
  for (const auto& [known, kind] : {std::pair("standard", Kind::kStandard),
                                    {"proleptic_gregorian", Kind::kGregorian},
                                    {"julian", Kind::kJulian},
                                    {"noleap", Kind::kNoLeap},
                                    {"all_leap", Kind::kAllLeap},
                                    {"360_day", Kind::k360Day}}) {
    if (canonical == known) return Calendar(kind);
  }
  return std::nullopt;
}

// Counts from a day of its own in each calendar, but the Julian and Gregorian ones share theirs.
int64_t Calendar::Count(Kind kind, const Date& date) {
  if (kind == Kind::kStandard)
    kind = date >= kFirstGregorianDate ? Kind::kGregorian : Kind::kJulian;
  // A year that starts in March ends with its leap day. The shift keeps it positive.
  const int64_t years = date.year + 4'000'000 - (date.month < 3 ? 1 : 0);
  const int months = (date.month + 9) % 12;
  if (kind == Kind::k360Day) return 360 * years + int64_t{30} * months + date.day;
  const int64_t days = 365 * years + (153 * months + 2) / 5 + date.day;
  if (kind == Kind::kNoLeap) return days;
  if (kind == Kind::kAllLeap) return days + years;
  if (kind == Kind::kJulian) return days + years / 4;
  return days + years / 4 - years / 100 + years / 400 + 30'002;
}

int64_t Calendar::DayOf(const Date& date) const { return Count(kind_, date) - epoch_; }

// It inverts DayOf by stepping from a close guess.
Date Calendar::DateOf(int64_t day) const {
  const int64_t days_in_400_years = DayOf({2370}) - DayOf({1970});
  Date date = {1970 + day * 400 / days_in_400_years};
  while (DayOf(date) > day) --date.year;
  while (DayOf({date.year + 1}) <= day) ++date.year;
  date.month = static_cast<int>((day - DayOf(date)) / 31) + 1;
  while (date.month < 12 && DayOf({date.year, date.month + 1}) <= day) ++date.month;
  if (date == Date{1582, 10} && day >= DayOf(kFirstGregorianDate)) date = kFirstGregorianDate;
  date.day += static_cast<int>(day - DayOf(date));
  return date;
}

bool Calendar::Has(const Date& date) const {
  return date.month >= 1 && date.month <= 12 && DateOf(DayOf(date)) == date;
}

}  // namespace tenfold::source
