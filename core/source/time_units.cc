#include "tenfold/core/source/time_units.h"

#include <array>
#include <charconv>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "absl/strings/ascii.h"

namespace tenfold::source {
namespace {

constexpr auto kTimeSteps = std::to_array<std::pair<std::string_view, double>>({
    {"week", 604800},
    {"day", 86400},
    {"d", 86400},
    {"hour", 3600},
    {"hr", 3600},
    {"h", 3600},
    {"minute", 60},
    {"min", 60},
    {"second", 1},
    {"sec", 1},
    {"s", 1},
    {"millisecond", 1e-3},
    {"msec", 1e-3},
    {"ms", 1e-3},
    {"microsecond", 1e-6},
    {"us", 1e-6},
    {"nanosecond", 1e-9},
    {"ns", 1e-9},
});

// Counts from a day of its own in each calendar, but the Julian and Gregorian ones share theirs.
std::optional<int64_t> DayNumber(int64_t year, int month, int day, std::string_view calendar) {
  if (calendar == "standard") {
    const bool is_reformed = std::tuple(year, month, day) >= std::tuple(1582, 10, 15);
    calendar = is_reformed ? "proleptic_gregorian" : "julian";
  }
  // A year that starts in March ends with its leap day. The shift keeps it positive.
  const int64_t years = year + 4'000'000 - (month < 3 ? 1 : 0);
  const int months = (month + 9) % 12;
  if (calendar == "360_day") return 360 * years + int64_t{30} * months + day;
  const int64_t days = 365 * years + (153 * months + 2) / 5 + day;
  if (calendar == "noleap") return days;
  if (calendar == "all_leap") return days + years;
  if (calendar == "julian") return days + years / 4;
  if (calendar != "proleptic_gregorian") return std::nullopt;
  return days + years / 4 - years / 100 + years / 400 + 30'002;
}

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

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

 private:
  void SkipSpace() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  std::string_view rest_;
};

// The seconds from midnight in UTC, for such as "t06:30:00.5 +01:00".
std::optional<double> TakeTimeOfDay(TimeText& text) {
  int hour = 0;
  int minute = 0;
  double second = 0;
  text.Take("t");
  if (text.TakeNumber(hour) && text.Take(":")) {
    if (!text.TakeNumber(minute) || (text.Take(":") && !text.TakeNumber(second)))
      return std::nullopt;
  }
  if (!text.Take("utc") && !text.Take("gmt")) text.Take("z");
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

}  // namespace

std::string CanonicalCalendar(std::string calendar) {
  absl::AsciiStrToLower(&calendar);
  if (calendar.empty() || calendar == "gregorian") return "standard";
  if (calendar == "365_day") return "noleap";
  return calendar == "366_day" ? "all_leap" : calendar;
}

std::optional<TimeUnits> ParseTimeUnits(const std::string& units, const std::string& calendar) {
  const std::string lower = absl::AsciiStrToLower(units);
  const std::string unit = lower.substr(0, lower.find(' '));
  const std::string name = CanonicalCalendar(calendar);
  double step = name == "360_day" && (unit == "month" || unit == "months") ? 30 * 86400 : 0;
  for (const auto& [word, seconds] : kTimeSteps) {
    if (unit == word || unit == std::string(word) + "s") step = seconds;
  }
  TimeText text(std::string_view(lower).substr(unit.size()));
  if (step == 0 || !text.Take("since")) return std::nullopt;

  const int sign = text.Take("-") ? -1 : 1;
  int year = 0;
  int month = 1;
  int day = 1;
  if (!text.TakeNumber(year) || (text.Take("-") && !text.TakeNumber(month)) ||
      (text.Take("-") && !text.TakeNumber(day)) || month < 1 || month > 12 || day < 1 || day > 31) {
    return std::nullopt;
  }
  const std::optional<double> time = TakeTimeOfDay(text);
  const std::optional<int64_t> days = DayNumber(int64_t{sign} * year, month, day, name);
  const std::optional<int64_t> epoch = DayNumber(1970, 1, 1, name);
  if (!time || !days || !epoch) return std::nullopt;
  return TimeUnits{step, 86400 * static_cast<double>(*days - *epoch) + *time};
}

}  // namespace tenfold::source
