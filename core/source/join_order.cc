// Bands are ordered by their first value. Sorting the values of all of them then brings those that
// repeat side by side, and of each such set only one band's are kept.
#include "tenfold/core/source/join_order.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "tenfold/core/source/units.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::source {
namespace {

// One position of one band.
struct Point {
  long double value = NAN;  // On a scale that all bands share. NaN equals nothing.
  float rounding = 0;       // How far its dtype may have moved it.
  int32_t band = 0;
  int64_t index = 0;
};

using Points = std::vector<Point>;

// The shift that takes each band's numbers to common units.
absl::StatusOr<std::vector<TimeShift>> CommonScale(std::span<const Band> bands,
                                                   const std::string& dim) {
  std::vector<TimeShift> shifts(bands.size());
  std::vector<Units> units;
  const Band* first = nullptr;
  for (const Band& band : bands) {
    if (band.coordinate == nullptr) continue;
    if (first == nullptr) first = &band;
    const Coordinate& ours = *band.coordinate;
    const Coordinate& theirs = *first->coordinate;
    units.push_back(ours.units);
    if (ours.texts.has_value() != theirs.texts.has_value()) {
      return Disagreement(*band.part, "a coordinate " + Quoted(dim) + " of",
                          ours.texts ? "text" : "numbers", *first->part,
                          theirs.texts ? "text" : "numbers");
    }
    if (!IsSameCalendar(ours.units, theirs.units)) {
      return Disagreement(*band.part, "calendar", Quoted(ours.units.calendar), *first->part,
                          Quoted(theirs.units.calendar));
    }
    if (!IsSameUnit(ours.units.text, theirs.units.text) &&
        !ShiftBetween(ours.units, theirs.units)) {
      return Disagreement(*band.part, Quoted(dim) + " in", Quoted(ours.units.text), *first->part,
                          "it in " + Quoted(theirs.units.text) +
                              ", and one of those is not a CF time, so they cannot be ordered");
    }
  }
  if (units.empty()) return shifts;
  const Units common = CommonUnits(units);
  for (size_t index = 0; index < bands.size(); ++index) {
    const SharedCoordinate& coordinate = bands[index].coordinate;
    if (coordinate == nullptr || coordinate->units == common) continue;
    shifts[index] = ShiftBetween(coordinate->units, common).value_or(TimeShift{});
  }
  return shifts;
}

// The points of each band. One without a coordinate has none, and a text's value is a serial
// number.
std::vector<Points> PointsOf(std::span<const Band> bands, std::span<const TimeShift> shifts) {
  std::vector<Points> all(bands.size());
  std::map<std::string_view, int64_t> serials;
  for (int32_t band = 0; band < std::ssize(bands); ++band) {
    const Coordinate* coordinate = bands[band].coordinate.get();
    for (int64_t index = 0; coordinate != nullptr && index < coordinate->size(); ++index) {
      Point& point = all[band].emplace_back(Point{.band = band, .index = index});
      if (coordinate->texts) {
        point.value = serials.emplace((*coordinate->texts)[index], serials.size()).first->second;
        continue;
      }
      const long double stored = coordinate->NumberAt(index);
      point.value = shifts[band].Apply(stored);
      if (!std::isfinite(stored)) continue;
      // Shifting rounds too, as when an origin is a third of a day away.
      const long double shifting = shifts[band].is_identity() ? 0 : 0x1p-62L * point.value;
      point.rounding = static_cast<float>(std::min<long double>(
          coordinate->epsilon * std::abs(stored * shifts[band].scale) + std::abs(shifting), 1e38));
    }
  }
  return all;
}

// Grids are computed in float64 from each file's own origin, so the row that two tiles share can
// differ in its last digits. This is how far, by the rule for comparing coordinates.
long double SlackOf(const Band& band, const Points& points) {
  if (points.size() < 2 || band.coordinate->epsilon == 0 || band.coordinate->epsilon > 1e-12 ||
      ParseTimeUnits(band.coordinate->units)) {
    return 0;
  }
  long double slack =
      1e-12L * std::max(std::abs(points.front().value), std::abs(points.back().value));
  for (size_t at = 1; at < points.size(); ++at) {
    slack = std::min(slack, std::abs(points[at].value - points[at - 1].value) / 16);
  }
  return slack;
}

class BandOrder {
 public:
  BandOrder(std::span<const Band> bands, std::vector<TimeShift> shifts, std::string dim,
            Overlap overlap)
      : bands_(bands),
        shifts_(std::move(shifts)),
        dim_(std::move(dim)),
        overlap_(overlap),
        points_(PointsOf(bands, shifts_)),
        order_(bands.size()),
        rank_(bands.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    for (const size_t band : order_) slacks_.push_back(SlackOf(bands[band], points_[band]));
    are_numbers_ = std::ranges::all_of(bands, [](const Band& band) {
      return band.coordinate != nullptr && !band.coordinate->texts &&
             band.coordinate->stand_in.empty();
    });
    if (are_numbers_) SortByFirstValue();
    for (size_t rank = 0; rank < order_.size(); ++rank) rank_[order_[rank]] = rank;
  }

  absl::StatusOr<std::vector<CoordinateRun>> Runs() {
    if (overlap_ != Overlap::kAll) TENFOLD_RETURN_IF_ERROR(DropRepeats());
    Points joined;
    std::vector<CoordinateRun> runs;
    for (const size_t band : order_) {
      joined.insert(joined.end(), points_[band].begin(), points_[band].end());
      if (bands_[band].coordinate == nullptr) runs.push_back({band, 0, bands_[band].extent});
      for (const Point& point : points_[band]) Append(point, runs);
    }
    const auto is_sorted = [](const Points& points) {
      return std::ranges::all_of(points, [](const Point& one) { return !std::isnan(one.value); }) &&
             std::ranges::is_sorted(points, {}, &Point::value);
    };
    is_in_order_ = are_numbers_ && is_sorted(joined);
    if (overlap_ == Overlap::kAll || !are_numbers_ || is_in_order_ ||
        !std::ranges::all_of(points_, is_sorted)) {
      return runs;
    }

    // The bands interleave. That is usual for the numbers of stations, but not for dates, nor
    // for rasters, which then cover the same ground.
    if (overlap_ == Overlap::kRefuse) {
      const std::optional<TimeUnits> time = ParseTimeUnits(bands_[0].coordinate->units);
      const bool is_raster = (dim_ == "x" || dim_ == "y") && bands_[0].coordinate->epsilon > 0;
      if (!is_raster && (!time || !time->is_date)) return runs;
      const auto late = std::ranges::is_sorted_until(joined, {}, &Point::value);
      return Overlapping(
          late[-1], *late,
          absl::StrCat(", which runs past this one's ", Shown(*late),
                       "; set overlap to \"first\" or \"last\" to merge them", kOrKeepAll));
    }
    std::ranges::stable_sort(joined, {}, &Point::value);
    runs.clear();
    for (const Point& point : joined) Append(point, runs);
    return runs;
  }

  // After Runs: whether putting the bands end to end gave a sorted coordinate.
  [[nodiscard]] bool is_in_order() const { return is_in_order_; }

 private:
  // A coordinate that descends is negated, so that from here on the order is ascending.
  void SortByFirstValue() {
    const bool descends = std::ranges::any_of(points_, [](const Points& points) {
      return !points.empty() && points.back().value < points.front().value;
    });
    for (Points& points : points_) {
      for (Point& point : points) point.value = descends ? -point.value : point.value;
    }
    std::ranges::stable_sort(order_, {}, [&](size_t band) {
      const Points& points = points_[band];
      return points.empty() || std::isnan(points[0].value) ? HUGE_VALL : points[0].value;
    });
  }

  [[nodiscard]] bool IsSamePoint(const Point& low, const Point& high) const {
    if (low.value == high.value) return true;
    if (high.value - low.value < std::min(slacks_[low.band], slacks_[high.band])) return true;
    const bool stored_alike =
        bands_[low.band].coordinate->epsilon == bands_[high.band].coordinate->epsilon &&
        shifts_[low.band].scale == shifts_[high.band].scale &&
        shifts_[low.band].offset == shifts_[high.band].offset;
    return !stored_alike && high.value - low.value <= low.rounding + high.rounding;
  }

  absl::Status DropRepeats() {
    Points sorted;
    for (const size_t band : order_) {
      std::ranges::copy_if(points_[band], std::back_inserter(sorted),
                           [](const Point& point) { return !std::isnan(point.value); });
    }
    if (!std::ranges::is_sorted(sorted, {}, &Point::value)) {
      std::ranges::stable_sort(sorted, {}, &Point::value);
    }
    constexpr int64_t kDropped = -1;
    for (auto first = sorted.begin(); first != sorted.end();) {
      auto end = first + 1;
      while (end != sorted.end() && IsSamePoint(*first, *end)) ++end;
      const auto [earliest, latest] = std::ranges::minmax(
          std::span(first, end), {}, [&](const Point& point) { return rank_[point.band]; });
      if (earliest.band != latest.band && overlap_ == Overlap::kRefuse) {
        const std::string& stand_in = bands_[latest.band].coordinate->stand_in;
        return Overlapping(earliest, latest,
                           absl::StrCat(", as both hold ", Shown(latest),
                                        stand_in.empty() ? "" : " in " + Quoted(stand_in),
                                        kOverlapAdvice, kOrKeepAll));
      }
      const int32_t kept = overlap_ == Overlap::kFirst ? earliest.band : latest.band;
      for (; first != end; ++first) {
        if (first->band != kept) points_[first->band][first->index].index = kDropped;
      }
    }
    for (Points& points : points_) {
      std::erase_if(points, [](const Point& point) { return point.index == kDropped; });
    }
    return absl::OkStatus();
  }

  static void Append(const Point& point, std::vector<CoordinateRun>& runs) {
    const auto band = static_cast<size_t>(point.band);
    const bool continues = !runs.empty() && runs.back().which == band &&
                           runs.back().first + runs.back().count == point.index;
    if (!continues) runs.push_back({band, point.index, 0});
    ++runs.back().count;
  }

  [[nodiscard]] std::string Shown(const Point& point) const {
    return bands_[point.band].coordinate->Shown(point.index);
  }

  [[nodiscard]] absl::Status Overlapping(const Point& earlier, const Point& later,
                                         const std::string& how) const {
    return ErrorIn(
        *bands_[later.band].part,
        InvalidField("overlap", absl::StrCat("along ", Quoted(dim_), " it overlaps ",
                                             Quoted(bands_[earlier.band].part->place.shown), how)));
  }

  std::span<const Band> bands_;
  std::vector<TimeShift> shifts_;
  std::string dim_;
  Overlap overlap_;
  std::vector<Points> points_;  // Of each band.
  std::vector<long double> slacks_;
  bool are_numbers_ = false;  // Whether all have their own coordinates of numbers.
  bool is_in_order_ = false;
  std::vector<size_t> order_;  // The bands, as they are joined.
  std::vector<size_t> rank_;   // Each band's place in that order.
};

bool IsMonotonic(const Coordinate& coordinate) {
  bool rises = true;
  bool falls = true;
  long double previous = coordinate.NumberAt(0);
  for (int64_t index = 1; index < coordinate.size() && (rises || falls); ++index) {
    const long double value = coordinate.NumberAt(index);
    rises &= value >= previous;
    falls &= value <= previous;
    previous = value;
  }
  return rises || falls;
}

// Usually each band is sorted, and their ends alone show that they lie apart. Nothing if not.
std::optional<std::vector<CoordinateRun>> OrderByEnds(std::span<const Band> bands,
                                                      const std::vector<TimeShift>& shifts) {
  std::vector<Band> ends;
  for (const Band& band : bands) {
    const Coordinate* whole = band.coordinate.get();
    if (whole == nullptr || whole->texts || band.extent == 0 || !IsMonotonic(*whole)) {
      return std::nullopt;
    }
    Coordinate both = Slice(*whole, {0, 2, band.extent - 1});
    both.stand_in.clear();
    ends.push_back({band.part, 2, std::make_shared<const Coordinate>(std::move(both))});
  }
  BandOrder order(ends, shifts, "", Overlap::kRefuse);
  absl::StatusOr<std::vector<CoordinateRun>> runs = order.Runs();
  if (!runs.ok() || !order.is_in_order()) return std::nullopt;
  for (CoordinateRun& run : *runs) run.count = bands[run.which].extent;
  if (!bands[0].coordinate->stand_in.empty()) std::ranges::sort(*runs, {}, &CoordinateRun::which);
  return *std::move(runs);
}

}  // namespace

absl::StatusOr<std::vector<CoordinateRun>> OrderBands(std::span<const Band> bands,
                                                      const std::string& dim, Overlap overlap,
                                                      const MemoryMeter& meter) {
  TENFOLD_ASSIGN_OR_RETURN(std::vector<TimeShift> shifts, CommonScale(bands, dim));
  if (auto runs = OrderByEnds(bands, shifts)) return *std::move(runs);

  // Each point is in two lists that grow by doubling, and in a sort's buffer.
  constexpr int64_t kBytesPerPoint = 5 * sizeof(Point);
  int64_t points = 0;
  for (const Band& band : bands) points += band.coordinate != nullptr ? band.extent : 0;
  MemoryCharge charge(meter);
  TENFOLD_RETURN_IF_ERROR(charge.Add(SaturatingMultiply(points, kBytesPerPoint)));
  TENFOLD_ASSIGN_OR_RETURN(std::vector<CoordinateRun> runs,
                           BandOrder(bands, std::move(shifts), dim, overlap).Runs());
  if (runs.empty()) runs.emplace_back();  // Every band is empty.
  return runs;
}

}  // namespace tenfold::source
