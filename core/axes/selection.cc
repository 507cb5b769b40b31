#include "tenfold/core/axes/selection.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/axes/dates.h"
#include "tenfold/core/axes/latitude.h"

namespace tenfold::axes {
namespace {

constexpr long double kTurn = 360;

// The keys that a label stands for. Only a partial date has more than one.
template <typename Key>
struct Span {
  Key first;
  Key last;
  bool is_period = false;  // Whether it is coarser than the axis's steps.
};

// Each kind of coordinate has keys, which are absent where it has no value, and reads labels.
struct NumberScale {
  using Key = long double;

  NumberScale(const source::Coordinate& numbers, const std::string& name)
      : coordinate(numbers),
        is_longitude(IsLongitude(name, numbers.units.text)),
        keys(numbers.size()) {
    for (int64_t index = 0; index < numbers.size(); ++index) {
      if (const Key key = numbers.NumberAt(index); !std::isnan(key)) keys[index] = key;
    }
  }

  // A label is rounded as the coordinate was, so that 0.1 finds the float32 nearest to it.
  [[nodiscard]] absl::StatusOr<Span<Key>> Read(const std::string& label) const {
    Key key = 0;
    if (int64_t whole = 0; absl::SimpleAtoi(label, &whole)) {
      key = whole;
    } else if (double real = 0; absl::SimpleAtod(label, &real) && !std::isnan(real)) {
      key = real;
    } else {
      return absl::InvalidArgumentError(Quoted(label) + " is not a number");
    }
    if (coordinate.epsilon == 0x1p-24 && std::abs(key) < 0x1p127L) key = static_cast<float>(key);
    return Span<Key>{key, key};
  }
  static long double Distance(Key low, Key high) { return high - low; }
  [[nodiscard]] std::string Shown(int64_t index) const { return coordinate.Shown(index); }

  // How far rounding may put a longitude from the same one a turn away.
  [[nodiscard]] Key slack() const { return 512 * std::max(coordinate.epsilon, 0x1p-53); }

  const source::Coordinate& coordinate;
  bool is_longitude;
  std::vector<std::optional<Key>> keys;
};

struct DateScale {
  using Key = Instant;

  explicit DateScale(Dates dates) : calendar(dates.calendar), keys(std::move(dates.instants)) {
    for (const std::optional<Instant>& key : keys) {
      if (key) resolution = std::max(resolution, ResolutionOf(*key));
    }
  }

  [[nodiscard]] absl::StatusOr<Span<Key>> Read(const std::string& label) const {
    TENFOLD_ASSIGN_OR_RETURN(const Period period, ParsePeriod(calendar, label));
    return Span<Key>{period.first, period.last, period.resolution < resolution};
  }
  static Instant Distance(Key low, Key high) {
    const int64_t borrowed = high.nanosecond < low.nanosecond ? 1 : 0;
    return {high.second - low.second - borrowed,
            high.nanosecond - low.nanosecond + borrowed * 1'000'000'000};
  }
  [[nodiscard]] std::string Shown(int64_t index) const {
    return keys[index] ? FormatDate(calendar, *keys[index]) : "NaT";
  }

  source::Calendar calendar;
  std::vector<std::optional<Key>> keys;
  Resolution resolution = Resolution::kDay;
};

struct TextScale {
  using Key = std::string_view;

  explicit TextScale(const std::vector<std::string>& texts) : keys(texts.begin(), texts.end()) {}

  // The label must outlive the result.
  static absl::StatusOr<Span<Key>> Read(const std::string& label) {
    return Span<Key>{label, label};
  }
  [[nodiscard]] std::string Shown(int64_t index) const { return Quoted(keys[index].value_or("")); }

  std::vector<std::optional<Key>> keys;
};

// Neighbours become a range, which needs no gathering.
Picked PickedAt(std::vector<int64_t> indices) {
  const auto is_gap = [](int64_t one, int64_t next) { return next != one + 1; };
  if (std::ranges::adjacent_find(indices, is_gap) != indices.end())
    return {.list = std::move(indices)};
  return {.range = {indices[0], std::ssize(indices)}};
}

// Finds labels by binary search among a coordinate's indices, sorted by their keys.
template <typename Scale>
class Search {
 public:
  using Key = typename Scale::Key;

  explicit Search(Scale scale) : scale_(std::move(scale)) {
    const auto& keys = scale_.keys;
    for (int64_t index = 0; index < std::ssize(keys); ++index) {
      if (keys[index]) sorted_.push_back(index);
    }
    rises_ = std::ranges::is_sorted(sorted_, std::less(), KeyOf());
    falls_ = !rises_ && std::ranges::is_sorted(sorted_, std::greater(), KeyOf());
    if (!rises_) std::ranges::stable_sort(sorted_, std::less(), KeyOf());
  }

  absl::StatusOr<Picked> Pick(const Selector& selector) const {
    if (sorted_.empty()) return absl::InvalidArgumentError("its coordinate has no values");
    if (const auto* range = std::get_if<Selector::Range>(&selector.labels))
      return PickRange(*range);
    if (const auto* label = std::get_if<std::string>(&selector.labels)) {
      TENFOLD_ASSIGN_OR_RETURN(const Span<Key> span, scale_.Read(*label));
      TENFOLD_ASSIGN_OR_RETURN(std::vector<int64_t> found, Find(*label, selector.nearest));
      const bool is_point = found.size() == 1 && (selector.nearest || !span.is_period);
      Picked picked = PickedAt(std::move(found));
      picked.drops_axis = is_point && !selector.keep_axis;
      return picked;
    }
    const auto& labels = std::get<std::vector<std::string>>(selector.labels);
    std::vector<int64_t> all;
    for (const std::string& label : labels) {
      TENFOLD_ASSIGN_OR_RETURN(const std::vector<int64_t> found, Find(label, selector.nearest));
      all.insert(all.end(), found.begin(), found.end());
      if (all.size() > std::max(labels.size(), scale_.keys.size())) {
        return absl::InvalidArgumentError("the labels pick more indices than the axis has");
      }
    }
    return PickedAt(std::move(all));
  }

 private:
  static constexpr bool kHasNumbers = std::is_same_v<Scale, NumberScale>;

  [[nodiscard]] auto KeyOf() const {
    return [this](int64_t index) { return scale_.keys[index].value_or(Key()); };
  }

  // In the axis's order.
  [[nodiscard]] std::vector<int64_t> Between(const Key& low, const Key& high) const {
    const auto first = std::ranges::lower_bound(sorted_, low, std::less(), KeyOf());
    std::vector<int64_t> indices(
        first, std::ranges::upper_bound(first, sorted_.end(), high, std::less(), KeyOf()));
    if (!rises_) std::ranges::sort(indices);
    return indices;
  }

  [[nodiscard]] Key least() const { return KeyOf()(sorted_.front()); }
  [[nodiscard]] Key greatest() const { return KeyOf()(sorted_.back()); }

  // Whether the axis is a circle, on which those two are places.
  [[nodiscard]] bool Wraps(const Key& one, const Key& other) const {
    if constexpr (kHasNumbers) {
      return scale_.is_longitude && greatest() - least() <= kTurn + scale_.slack() &&
             std::max({std::abs(one), std::abs(other), std::abs(least())}) <= 2 * kTurn;
    }
    return false;
  }

  // The longitudes on the way east from `west` to `east`, in the axis's direction.
  [[nodiscard]] std::vector<int64_t> Eastward(Key west, Key east) const {
    const Key slack = scale_.slack();
    while (east < west) east += kTurn;
    if (east - west >= kTurn - 2 * slack) return Between(least(), greatest());
    std::vector<int64_t> all;
    for (int turns = -4; turns <= 4; ++turns) {
      const Key shift = turns * kTurn;
      std::vector<int64_t> found =
          turns == 0 ? Between(west, east) : Between(west - shift - slack, east - shift + slack);
      // A grid may have one meridian at both of its ends.
      std::erase_if(found, [&](int64_t index) {
        const Key place = KeyOf()(index) + shift;
        return turns != 0 && place >= least() - slack && place <= greatest() + slack;
      });
      all.insert(falls_ ? all.begin() : all.end(), found.begin(), found.end());
    }
    return all;
  }

  // Where a longitude that the axis does not reach lies, after the turns that bring it nearest.
  [[nodiscard]] Key TurnedNearest(Key longitude) const {
    const Key middle = (least() + greatest()) / 2;
    return longitude - kTurn * std::floor((longitude - middle) / kTurn + 0.5L);
  }

  [[nodiscard]] absl::Status Lacks(const std::string& what) const {
    return absl::InvalidArgumentError(absl::StrCat("it has ", what, "; it runs from ",
                                                   scale_.Shown(0), " to ",
                                                   scale_.Shown(std::ssize(scale_.keys) - 1)));
  }

  absl::StatusOr<std::vector<int64_t>> Find(const std::string& label, bool nearest) const {
    TENFOLD_ASSIGN_OR_RETURN(Span<Key> span, scale_.Read(label));
    if constexpr (kHasNumbers) {
      if (Wraps(span.first, span.first) && (span.first < least() || span.first > greatest())) {
        std::vector<int64_t> found = Eastward(span.first, span.first);
        if (!found.empty()) return found;
        if (nearest) span.first = TurnedNearest(span.first);
      }
    }
    if (!nearest) {
      std::vector<int64_t> found = Between(span.first, span.is_period ? span.last : span.first);
      if (found.empty()) return Lacks("no label " + Quoted(label));
      return found;
    }
    if constexpr (std::is_same_v<Scale, TextScale>) {
      return absl::InvalidArgumentError("its labels are text, of which none is nearest");
    } else {
      auto above = std::ranges::lower_bound(sorted_, span.first, std::less(), KeyOf());
      // A tie goes to the greater, as in pandas.
      const bool is_below =
          above == sorted_.end() ||
          (above != sorted_.begin() && Scale::Distance(KeyOf()(above[-1]), span.first) <
                                           Scale::Distance(span.first, KeyOf()(*above)));
      return std::vector{is_below ? above[-1] : *above};
    }
  }

  // Where nothing is sorted, a range runs between the positions of two labels.
  absl::StatusOr<Picked> PickBetweenLabels(const Selector::Range& range) const {
    const auto position = [&](const std::optional<std::string>& label,
                              int64_t otherwise) -> absl::StatusOr<int64_t> {
      if (!label) return otherwise;
      const absl::StatusOr<std::vector<int64_t>> found = Find(*label, false);
      if (found.ok() && found->size() == 1) return found->front();
      return absl::InvalidArgumentError(
          "it is not sorted, so each end of a range must be in it once, and " + Quoted(*label) +
          " is not");
    };
    TENFOLD_ASSIGN_OR_RETURN(const int64_t first, position(range.start, 0));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t last, position(range.stop, std::ssize(scale_.keys) - 1));
    if (first > last) return absl::InvalidArgumentError("the range's start comes after its stop");
    return Picked{.range = {first, last - first + 1}};
  }

  absl::StatusOr<Picked> PickRange(const Selector::Range& range) const {
    if (!rises_ && !falls_ && !std::is_same_v<Scale, DateScale>) return PickBetweenLabels(range);
    const auto read = [&](const std::optional<std::string>& label, int64_t otherwise) {
      return label ? scale_.Read(*label) : Span<Key>{KeyOf()(otherwise), KeyOf()(otherwise)};
    };
    TENFOLD_ASSIGN_OR_RETURN(Span<Key> low,
                             read(falls_ ? range.stop : range.start, sorted_.front()));
    TENFOLD_ASSIGN_OR_RETURN(Span<Key> high,
                             read(falls_ ? range.start : range.stop, sorted_.back()));
    const bool has_both_ends = range.start && range.stop;
    const bool wraps = has_both_ends && Wraps(low.first, high.last);
    if (has_both_ends && low.first > high.last) {
      if (falls_ || (sorted_.size() == 1 && !wraps)) {
        std::swap(low, high);
      } else if (!wraps) {
        return absl::InvalidArgumentError("it rises, and the range's start comes after its stop");
      }
    }
    std::vector<int64_t> found;
    if constexpr (kHasNumbers) {
      if (wraps) found = Eastward(low.first, high.last);
    }
    if (!wraps) found = Between(low.first, high.last);
    if (found.empty()) return Lacks("nothing in that range");
    return PickedAt(std::move(found));
  }

  Scale scale_;
  std::vector<int64_t> sorted_;
  bool rises_ = false;
  bool falls_ = false;
};

absl::StatusOr<Picked> PickPositions(const Selector& selector, int64_t extent) {
  const auto read = [extent](const std::string& label) -> absl::StatusOr<int64_t> {
    if (int64_t index = 0; absl::SimpleAtoi(label, &index))
      return index < 0 ? index + extent : index;
    return absl::InvalidArgumentError("it has no coordinate, and " + Quoted(label) +
                                      " is not a position");
  };
  absl::Status outside = absl::InvalidArgumentError(
      absl::StrCat("it has no coordinate, and its ", extent, " positions do not include those"));
  if (const auto* range = std::get_if<Selector::Range>(&selector.labels)) {
    TENFOLD_ASSIGN_OR_RETURN(int64_t start, range->start ? read(*range->start) : 0);
    TENFOLD_ASSIGN_OR_RETURN(int64_t stop, range->stop ? read(*range->stop) : extent);
    start = std::max<int64_t>(start, 0);
    stop = std::min(stop, extent);
    if (start >= stop) return outside;
    return Picked{.range = {start, stop - start}};
  }
  const auto* one = std::get_if<std::string>(&selector.labels);
  std::vector<int64_t> indices;
  for (const std::string& label :
       one != nullptr ? std::vector{*one} : std::get<1>(selector.labels)) {
    TENFOLD_ASSIGN_OR_RETURN(indices.emplace_back(), read(label));
    if (indices.back() < 0 || indices.back() >= extent) return outside;
  }
  Picked picked = PickedAt(std::move(indices));
  picked.drops_axis = one != nullptr && !selector.keep_axis;
  return picked;
}

}  // namespace

absl::StatusOr<Picked> Pick(const Selector& selector, const std::string& name,
                            const source::Coordinate* coordinate, int64_t extent) {
  if (const auto* list = std::get_if<1>(&selector.labels); list != nullptr && list->empty()) {
    return absl::InvalidArgumentError("no labels are given");
  }
  if (selector.nearest && std::holds_alternative<Selector::Range>(selector.labels)) {
    return absl::InvalidArgumentError("a range takes what lies in it, and nothing that is nearest");
  }
  if (coordinate == nullptr) return PickPositions(selector, extent);
  if (coordinate->texts) return Search(TextScale(*coordinate->texts)).Pick(selector);
  if (IsComplex(coordinate->numbers.dtype()))
    return absl::InvalidArgumentError("its coordinate is complex");
  if (std::optional<Dates> dates = DatesOf(*coordinate))
    return Search(DateScale(*std::move(dates))).Pick(selector);
  // Such as "months since 1960", whose numbers a caller would take for years.
  if (coordinate->units.text.find(" since ") != std::string::npos) {
    return absl::InvalidArgumentError("its units or its calendar are not those of CF's dates: " +
                                      Quoted(coordinate->units.text) + "; slice it by position");
  }
  return Search(NumberScale(*coordinate, name)).Pick(selector);
}

}  // namespace tenfold::axes
