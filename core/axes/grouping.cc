#include "tenfold/core/axes/grouping.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "absl/strings/str_cat.h"
#include "tenfold/core/axes/dates.h"

namespace tenfold::axes {
namespace {

using source::Calendar;

// Each date's place in a sequence of groups, or this.
constexpr int64_t kNoPlace = std::numeric_limits<int64_t>::min();
using Places = std::vector<int64_t>;

struct Field {
  std::string_view name;
  int64_t (*of)(const Calendar& calendar, Instant instant);
  bool is_of_day = true;  // Whether it is the same all day.
};

int64_t DayOfYear(const Calendar& calendar, Instant instant) {
  source::Date date = calendar.DateOf(instant.day());
  // As in cftime, the ten dates that the standard calendar skips in 1582 still count.
  if (date.year == 1582) ++date.year;
  return calendar.DayOf(date) - calendar.DayOf({date.year}) + 1;
}

constexpr auto kFields = std::to_array<Field>({
    {"year", [](const Calendar& c, Instant t) { return c.DateOf(t.day()).year; }},
    {"season",
     [](const Calendar& c, Instant t) -> int64_t { return c.DateOf(t.day()).month % 12 / 3; }},
    {"quarter",
     [](const Calendar& c, Instant t) -> int64_t { return (c.DateOf(t.day()).month + 2) / 3; }},
    {"month", [](const Calendar& c, Instant t) -> int64_t { return c.DateOf(t.day()).month; }},
    {"dayofyear", DayOfYear},
    {"day", [](const Calendar& c, Instant t) -> int64_t { return c.DateOf(t.day()).day; }},
    {"hour", [](const Calendar&, Instant t) { return t.second_of_day() / 3600; }, false},
    {"minute", [](const Calendar&, Instant t) { return t.second_of_day() / 60 % 60; }, false},
});

constexpr auto kSeasons = std::to_array<const char*>({"DJF", "MAM", "JJA", "SON"});

// Periods are counted in seconds or in months. The first starts where the first date's `anchor`
// does: its day, its month, its season and so on.
struct PeriodUnit {
  std::string_view word;
  std::string_view alias;  // That of pandas, which may follow a count.
  bool counts_months;
  int64_t length;
  int64_t anchor;
  int64_t offset = 0;  // Of the anchor from January.
};

constexpr auto kPeriodUnits = std::to_array<PeriodUnit>({
    {"minutely", "min", false, 60, kSecondsInDay},
    {"hourly", "h", false, 3600, kSecondsInDay},
    {"daily", "D", false, kSecondsInDay, kSecondsInDay},
    {"monthly", "MS", true, 1, 1},
    {"quarterly", "QS", true, 3, 3},
    {"seasonal", "QS-DEC", true, 3, 3, -1},
    {"yearly", "YS", true, 12, 12},
});

int64_t MonthNumber(const Calendar& calendar, Instant instant) {
  const source::Date date = calendar.DateOf(instant.day());
  return 12 * date.year + date.month - 1;
}

Places PlacesOf(const Dates& dates, const Field& field) {
  Places places(dates.instants.size(), kNoPlace);
  int64_t day = kNoPlace;
  int64_t place = 0;
  for (size_t index = 0; index < places.size(); ++index) {
    const std::optional<Instant>& instant = dates.instants[index];
    if (!instant) continue;
    if (std::exchange(day, instant->day()) != instant->day() || !field.is_of_day)
      place = field.of(dates.calendar, *instant);
    places[index] = place;
  }
  return places;
}

template <typename LabelOf>
Tensor LabelsOf(const Places& places, LabelOf label_of) {
  Tensor labels(DType::kInt32, {std::ssize(places)});
  std::ranges::transform(places, labels.mutable_values<int32_t>().begin(), [&](int64_t place) {
    return place == kNoPlace ? -1 : static_cast<int32_t>(label_of(place));
  });
  return labels;
}

source::Coordinate CoordinateOf(const Places& numbers, source::Units units) {
  Tensor tensor(DType::kInt64, {std::ssize(numbers)});
  std::ranges::copy(numbers, tensor.mutable_values<int64_t>().begin());
  return source::Coordinate::Of(std::move(tensor), std::move(units));
}

Grouping GroupByField(const Dates& dates, const Field& field) {
  const Places places = PlacesOf(dates, field);
  Places values;
  std::ranges::unique_copy(places, std::back_inserter(values));
  std::erase(values, kNoPlace);
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  Grouping grouping{LabelsOf(places,
                             [&](int64_t place) {
                               return std::ranges::lower_bound(values, place) - values.begin();
                             }),
                    CoordinateOf(values, {}), std::string(field.name)};
  if (field.name == "season") {
    std::vector<std::string> names;
    for (const int64_t season : values) names.emplace_back(kSeasons[season]);
    grouping.groups = {.texts = std::move(names)};
  }
  return grouping;
}

// Precondition: some date is there.
absl::StatusOr<Grouping> GroupByPeriod(const Dates& dates, const PeriodUnit& unit, int64_t count,
                                       const std::string& calendar) {
  const Field seconds = {"", [](const Calendar&, Instant instant) { return instant.second; },
                         false};
  const Places places = PlacesOf(dates, unit.counts_months ? Field{"", MonthNumber} : seconds);
  const int64_t last = std::ranges::max(places);
  int64_t first = last;
  for (const int64_t place : places) first = place == kNoPlace ? first : std::min(first, place);
  const int64_t length = count * unit.length;
  const int64_t anchor = FloorDivide(first - unit.offset, unit.anchor) * unit.anchor + unit.offset;
  const int64_t origin = first - (first - anchor) % length;
  if ((last - origin) / length >= kMaxPeriods) {
    return absl::InvalidArgumentError(absl::StrCat("it spans ", (last - origin) / length + 1,
                                                   " such periods; the limit is ", kMaxPeriods));
  }
  Places starts;
  for (int64_t start = origin; start <= last; start += length) {
    const int64_t year = FloorDivide(start, 12);
    starts.push_back(unit.counts_months
                         ? dates.calendar.DayOf({year, static_cast<int>(start - 12 * year) + 1})
                         : start / unit.length);
  }
  const char* step = unit.counts_months || unit.length == kSecondsInDay ? "days"
                     : unit.length == 60                                ? "minutes"
                                                                        : "hours";
  return Grouping{LabelsOf(places, [&](int64_t place) { return (place - origin) / length; }),
                  CoordinateOf(starts, {absl::StrCat(step, " since 1970-01-01"), calendar})};
}

// The unit of the period that a rule names, or null, and how many of those it lasts.
std::pair<const PeriodUnit*, int64_t> PeriodNamed(const std::string& rule) {
  uint16_t count = 1;
  const auto [end, error] = std::from_chars(rule.data(), rule.data() + rule.size(), count);
  const bool is_counted = count > 0 && error != std::errc::result_out_of_range;
  for (const PeriodUnit& unit : kPeriodUnits) {
    if (rule == unit.word || (is_counted && rule.substr(end - rule.data()) == unit.alias))
      return {&unit, count};
  }
  return {};
}

}  // namespace

absl::Status CheckGroupingRule(const std::string& rule) {
  if (std::ranges::count(kFields, rule, &Field::name) > 0 || PeriodNamed(rule).first != nullptr) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Quoted(rule) +
      " is neither a field (year, season, quarter, month, dayofyear, day, hour or minute) nor a "
      "period (yearly, seasonal, quarterly, monthly, daily, hourly, or such as 6h, 5D, 2MS and "
      "10YS)");
}

absl::StatusOr<Grouping> GroupDates(const source::Coordinate& coordinate, const std::string& rule) {
  const std::optional<Dates> dates = DatesOf(coordinate);
  if (!dates) {
    return absl::InvalidArgumentError(
        "its coordinate holds no dates of a CF calendar; its units are " +
        Quoted(coordinate.units.text));
  }
  if (std::ranges::none_of(dates->instants, &std::optional<Instant>::has_value)) {
    return absl::InvalidArgumentError("its coordinate has no values");
  }
  for (const Field& field : kFields) {
    if (rule == field.name) return GroupByField(*dates, field);
  }
  TENFOLD_RETURN_IF_ERROR(CheckGroupingRule(rule));
  const auto [unit, count] = PeriodNamed(rule);
  return GroupByPeriod(*dates, *unit, count, coordinate.units.calendar);
}

}  // namespace tenfold::axes
