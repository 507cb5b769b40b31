#include "tenfold/core/axes/dates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"

namespace tenfold::axes {
namespace {

constexpr int64_t kNanosecondsInSecond = 1'000'000'000;
constexpr long double kMostSeconds = 3.2e13L;  // A million years.

Instant Normalized(int64_t second, int64_t nanosecond) {
  const int64_t carried = FloorDivide(nanosecond, kNanosecondsInSecond);
  return {second + carried, nanosecond - carried * kNanosecondsInSecond};
}

// Rounded to a microsecond. One microsecond from a whole second is a float's error, as in cftime.
Instant FromSeconds(long double seconds) {
  auto second = static_cast<int64_t>(seconds);
  if (second == seconds) return {second};
  if (second > seconds) --second;
  const long double microseconds = (seconds - second) * 1e6L;
  if (microseconds < 1.5L || microseconds > 999'998.5L)
    return {second + (microseconds > 2 ? 1 : 0)};
  return {second, std::llround(microseconds) * 1000};
}

// Units under a second are counted in integers, which have more digits than seconds would keep.
Instant FromTicks(long double ticks, int64_t per_second) {
  const auto whole = static_cast<int64_t>(ticks);
  const int64_t tick = kNanosecondsInSecond / per_second;
  return Normalized(whole / per_second,
                    whole % per_second * tick + std::llround((ticks - whole) * tick));
}

// Takes up to `most` digits, and gives how many there were.
size_t TakeDigits(std::string_view& text, size_t most, int64_t& number) {
  const size_t count = std::min({text.find_first_not_of("0123456789"), text.size(), most});
  number = 0;
  for (const char digit : text.substr(0, count)) number = 10 * number + (digit - '0');
  text.remove_prefix(count);
  return count;
}

bool TakeOneOf(std::string_view& text, std::string_view characters) {
  if (text.empty() || characters.find(text[0]) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

}  // namespace

std::optional<Dates> DatesOf(const source::Coordinate& coordinate) {
  const std::optional<source::TimeUnits> units = ParseTimeUnits(coordinate.units);
  const std::optional<source::Calendar> calendar =
      source::Calendar::Named(coordinate.units.calendar);
  if (coordinate.texts || !units || !units->is_date || !calendar) return std::nullopt;
  const Instant origin = FromSeconds(units->origin);
  const int64_t per_second = std::llround(1 / units->step);
  Dates dates{*calendar, std::vector<std::optional<Instant>>(coordinate.size())};
  for (int64_t index = 0; index < coordinate.size(); ++index) {
    const long double number = coordinate.NumberAt(index);
    // NaN fails both, and NaT the first.
    if (!(std::abs(number) < 0x1p63L && std::abs(number * units->step) < kMostSeconds)) continue;
    const Instant since =
        per_second > 1 ? FromTicks(number, per_second) : FromSeconds(number * units->step);
    dates.instants[index] =
        Normalized(origin.second + since.second, origin.nanosecond + since.nanosecond);
  }
  return dates;
}

std::string FormatDate(const source::Calendar& calendar, const Instant& instant) {
  const source::Date date = calendar.DateOf(instant.day());
  const int64_t second = instant.second_of_day();
  std::string text;
  text.reserve(sizeof "2020-01-31T06:00:00");
  if (date.year < 0) text += '-';
  const int64_t year = std::abs(date.year);
  if (year >= 10'000) text += std::to_string(year / 10'000);
  // StrFormat would take several times as long, and an axis may have a million dates.
  const auto add_two_digits = [&text](int64_t number) {
    text += static_cast<char>('0' + number / 10 % 10);
    text += static_cast<char>('0' + number % 10);
  };
  add_two_digits(year / 100);
  add_two_digits(year);
  for (const auto& [separator, field] : {std::pair<char, int64_t>('-', date.month),
                                         {'-', date.day},
                                         {'T', second / 3600},
                                         {':', second / 60 % 60},
                                         {':', second % 60}}) {
    text += separator;
    add_two_digits(field);
  }
  if (instant.nanosecond == 0) return text;
  absl::StrAppendFormat(&text, ".%09d", instant.nanosecond);
  while (text.ends_with("000")) text.resize(text.size() - 3);
  return text;
}

Resolution ResolutionOf(const Instant& instant) {
  if (instant.nanosecond != 0) return Resolution::kFraction;
  if (instant.second % 60 != 0) return Resolution::kSecond;
  if (instant.second % 3600 != 0) return Resolution::kMinute;
  return instant.second % kSecondsInDay != 0 ? Resolution::kHour : Resolution::kDay;
}

absl::StatusOr<Period> ParsePeriod(const source::Calendar& calendar, std::string_view text) {
  // What comes before the month, the day, the hour, the minute and the second.
  constexpr std::array<std::string_view, 5> kSeparators = {"-", "-", "T ", ":", ":"};
  std::string_view rest = text;
  const bool is_negative = TakeOneOf(rest, "-");
  std::array<int64_t, 6> fields = {0, 1, 1, 0, 0, 0};
  const size_t year_digits = TakeDigits(rest, 6, fields[0]);
  // "202007" is more likely a month than a year.
  bool is_valid = year_digits > 0 && (year_digits <= 4 || rest.starts_with('-'));
  size_t last = 0;
  while (last < kSeparators.size() && TakeOneOf(rest, kSeparators[last])) {
    is_valid &= TakeDigits(rest, 2, fields[++last]) > 0;
  }
  int64_t nanosecond = 0;
  int64_t nanoseconds = kNanosecondsInSecond;  // How long its last digit lasts.
  if (last == kSeparators.size() && TakeOneOf(rest, ".")) {
    ++last;
    const size_t digits = TakeDigits(rest, 9, nanosecond);
    is_valid &= digits > 0;
    for (size_t digit = 0; digit < digits; ++digit) nanoseconds /= 10;
  }
  if (last > 2) TakeOneOf(rest, "Z");
  const auto [year, month, day, hour, minute, second] = fields;
  if (!is_valid || !rest.empty() || hour > 23 || minute > 59 || second > 59) {
    return absl::InvalidArgumentError(Quoted(text) +
                                      " is not a date, such as 2020, 2020-07 or 2020-07-31T06:30");
  }
  const source::Date date = {is_negative ? -year : year, static_cast<int>(month),
                             static_cast<int>(day)};
  if (!calendar.Has(date))
    return absl::InvalidArgumentError("its calendar has no date " + Quoted(text));

  Period period{.resolution = static_cast<Resolution>(last)};
  period.first = {calendar.DayOf(date) * kSecondsInDay + hour * 3600 + minute * 60 + second,
                  nanosecond * nanoseconds};
  if (period.resolution <= Resolution::kMonth) {
    const bool ends_year = period.resolution == Resolution::kYear || month == 12;
    const source::Date next =
        ends_year ? source::Date{date.year + 1} : source::Date{date.year, date.month + 1};
    period.last = Normalized(calendar.DayOf(next) * kSecondsInDay, -1);
  } else {
    constexpr std::array<int64_t, 5> kSeconds = {kSecondsInDay, 3600, 60, 1, 1};
    period.last = Normalized(period.first.second,
                             period.first.nanosecond + kSeconds[last - 2] * nanoseconds - 1);
  }
  return period;
}

}  // namespace tenfold::axes
