#include "tenfold/core/source/time_units.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "absl/strings/ascii.h"
#include "tenfold/core/source/calendar.h"

namespace tenfold::source {
namespace {

constexpr auto kTimeSteps = std::to_array<std::pair<std::string_view, long double>>({
    {"week", 604800},    {"day", 86400},  {"d", 86400},   {"hour", 3600},
    {"hr", 3600},        {"h", 3600},     {"minute", 60}, {"min", 60},
    {"second", 1},       {"sec", 1},      {"s", 1},       {"millisecond", 1e-3L},
    {"millisec", 1e-3L}, {"msec", 1e-3L}, {"ms", 1e-3L},  {"microsecond", 1e-6L},
    {"microsec", 1e-6L}, {"usec", 1e-6L}, {"us", 1e-6L},  {"nanosecond", 1e-9L},
    {"ns", 1e-9L},
});

class TimeText {
 public:
  explicit TimeText(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  template <typename Number>
  bool TakeNumber(Number& number) {
    SkipSpace();
    if (rest_.empty() || !absl::ascii_isdigit(rest_[0])) return false;
    Number found{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), found);
    if (error != std::errc() || found >= 1'000'000) return false;
    rest_.remove_prefix(end - rest_.data());
    number = found;
    return true;
  }

  // How many digits come next.
  size_t CountDigits() {
    SkipSpace();
    return std::min(rest_.find_first_not_of("0123456789"), rest_.size());
  }

  // Precondition: there are that many.
  int TakeDigits(size_t count) {
    int number = 0;
    for (const char digit : rest_.substr(0, count)) number = 10 * number + (digit - '0');
    rest_.remove_prefix(count);
    return number;
  }

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

 private:
  void SkipSpace() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
  }

  std::string_view rest_;
};

// The seconds from midnight in UTC, for such as "t06:30:00.5 +01:00" or "t063000".
std::optional<double> TakeTimeOfDay(TimeText& text) {
  int hour = 0;
  int minute = 0;
  double second = 0;
  if (!text.Take("t")) text.Take("_");  // WRF's way.
  if (const size_t digits = text.CountDigits(); digits == 4 || digits == 6) {
    hour = text.TakeDigits(2);
    minute = text.TakeDigits(2);
    if (digits == 6 && !text.TakeNumber(second)) return std::nullopt;
  } else if (text.TakeNumber(hour) && text.Take(":")) {
    if (!text.TakeNumber(minute) || (text.Take(":") && !text.TakeNumber(second)))
      return std::nullopt;
  }
  if (!text.Take("utc") && !text.Take("(utc)") && !text.Take("gmt")) text.Take("z");
  const int sign = text.Take("-") ? -1 : 1;
  text.Take("+");
  int zone = 0;
  int zone_minutes = 0;
  if (text.TakeNumber(zone) && text.Take(":") && !text.TakeNumber(zone_minutes))
    return std::nullopt;
  if (!text.AtEnd()) return std::nullopt;
  zone_minutes += zone >= 100 ? zone / 100 * 60 + zone % 100 : zone * 60;
  return 60.0 * (60 * hour + minute - sign * zone_minutes) + second;
}

// The day of such as "2020-1-31", or "20200131" as UDUNITS packs it.
std::optional<int64_t> TakeDate(TimeText& text, const Calendar& calendar, bool has_year_zero) {
  const int sign = text.Take("-") ? -1 : 1;
  int year = 0;
  int month = 1;
  int day = 1;
  if (const size_t digits = text.CountDigits(); digits == 6 || digits >= 8) {
    year = text.TakeDigits(4);
    month = text.TakeDigits(2);
    if (digits >= 8) day = text.TakeDigits(2);
  } else if (!text.TakeNumber(year) || (text.Take("-") && !text.TakeNumber(month)) ||
             (text.Take("-") && !text.TakeNumber(day))) {
    return std::nullopt;
  }
  if (month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  if (sign < 0 && year > 0 && !has_year_zero) --year;
  return calendar.DayOf({int64_t{sign} * year, month, day});
}

// Steps under a second have no exact binary form, so a whole ratio may come out just beside it.
long double WholeIfNearly(long double ratio) {
  const long double whole = std::round(ratio);
  return std::abs(ratio - whole) <= 1e-18L * std::abs(ratio) ? whole : ratio;
}

}  // namespace

std::optional<TimeUnits> ParseTimeUnits(const Units& units) {
  const std::string lower = absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace(units.text));
  const std::string unit = lower.substr(0, lower.find_first_of(" \t"));
  const std::string calendar = CanonicalCalendar(units.calendar);
  const auto is = [&](std::string_view word) {
    return unit == word || unit == std::string(word) + "s";
  };
  long double step = 0;
  if (calendar == "360_day" && is("month")) step = 30 * 86400;
  if (calendar == "noleap" && is("common_year")) step = 365 * 86400;
  for (const auto& [word, seconds] : kTimeSteps) {
    if (is(word)) step = seconds;
  }
  if (step == 0) return std::nullopt;
  // Alone, a capital is another unit: "S" is the siemens.
  if (units.text == unit) return TimeUnits{step};
  TimeText text(std::string_view(lower).substr(unit.size()));
  const std::optional<Calendar> known = Calendar::Named(calendar);
  if (!text.Take("since") || !known) return std::nullopt;

  // In these two, as in UDUNITS and cftime, -1 is the year before 1.
  const bool has_year_zero = calendar != "standard" && calendar != "julian";
  const std::optional<int64_t> days = TakeDate(text, *known, has_year_zero);
  const std::optional<double> time = TakeTimeOfDay(text);
  if (!time || !days) return std::nullopt;
  return TimeUnits{step, 86400 * static_cast<long double>(*days) + *time, true};
}

bool IsSameCalendar(const Units& a, const Units& b) {
  const auto kind = [](const Units& units) {
    const std::string calendar = CanonicalCalendar(units.calendar);
    return calendar == "proleptic_gregorian" ? "standard" : calendar;
  };
  return kind(a) == kind(b);
}

std::optional<TimeShift> ShiftBetween(const Units& from, const Units& to) {
  const std::optional<TimeUnits> source = ParseTimeUnits(from);
  const std::optional<TimeUnits> target = ParseTimeUnits(to);
  if (!source || !target || source->is_date != target->is_date) return std::nullopt;
  if (source->is_date && !IsSameCalendar(from, to)) return std::nullopt;
  const long double seconds = source->origin - target->origin;
  return TimeShift{
      WholeIfNearly(source->step / target->step),
      target->step < 1 ? seconds * std::round(1 / target->step) : seconds / target->step};
}

Units CommonUnits(std::span<const Units> all) {
  const Units* best = all.data();
  std::optional<TimeUnits> finest = ParseTimeUnits(*best);
  for (const Units& units : all) {
    const std::optional<TimeUnits> time = units == *best ? std::nullopt : ParseTimeUnits(units);
    if (time && (!finest ||
                 std::pair(time->step, time->origin) < std::pair(finest->step, finest->origin))) {
      best = &units;
      finest = time;
    }
  }
  return *best;
}

}  // namespace tenfold::source
