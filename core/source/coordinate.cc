#include "tenfold/core/source/coordinate.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tenfold::source {
namespace {

double EpsilonOf(DType dtype) {
  if (IsInteger(dtype)) return 0;
  if (dtype == DType::kBfloat16) return 0x1p-8;
  if (dtype == DType::kFloat16) return 0x1p-11;
  return RealPartOf(dtype) == DType::kFloat32 ? 0x1p-24 : 0x1p-53;
}

// How far apart two writers of one grid may put a point, as when one adds up steps and the other
// multiplies. That is a few roundings of the largest value, but never much of the distance between
// two points.
long double GridNoise(const Coordinate& grid, double epsilon) {
  if (epsilon == 0) return 0;
  long double largest = 0;
  long double least_gap = HUGE_VALL;
  long double previous = NAN;
  for (int64_t index = 0; index < grid.size(); ++index) {
    const long double value = grid.NumberAt(index);
    if (!std::isfinite(value)) continue;
    largest = std::max(largest, std::abs(value));
    if (const long double gap = std::abs(value - previous); gap > 0) {
      least_gap = std::min(least_gap, gap);
    }
    previous = value;
  }
  return std::min(std::max(4 * epsilon, 1e-12) * largest, least_gap / 16);
}

std::optional<int64_t> FirstDifferentNumber(const Coordinate& a, const Coordinate& b) {
  const std::optional<TimeUnits> time = ParseTimeUnits(a.units);
  const TimeShift shift = ShiftBetween(b.units, a.units).value_or(TimeShift{});
  const double epsilon = std::max(a.epsilon, b.epsilon);
  long double noise = GridNoise(a, epsilon);
  // Libraries round a float's date to whole microseconds.
  if (time && epsilon > 0 && !shift.is_identity()) noise = std::max(noise, 1e-6L / time->step);
  const bool stored_alike = a.epsilon == b.epsilon && shift.is_identity();
  for (int64_t index = 0; index < a.size(); ++index) {
    const long double ours = a.NumberAt(index);
    const long double stored = b.NumberAt(index);
    const long double theirs = shift.Apply(stored);
    if (ours == theirs || (std::isnan(ours) && std::isnan(theirs))) continue;
    const long double rounding =
        stored_alike ? 0 : a.epsilon * std::abs(ours) + b.epsilon * std::abs(stored * shift.scale);
    const long double distance = std::abs(ours - theirs);
    if (!std::isfinite(distance) || distance > std::max(noise, rounding)) return index;
  }
  return std::nullopt;
}

}  // namespace

Coordinate Coordinate::Of(Tensor numbers, Units units) {
  const double epsilon = EpsilonOf(numbers.dtype());
  return {.numbers = std::move(numbers), .units = std::move(units), .epsilon = epsilon};
}

long double Coordinate::NumberAt(int64_t index) const {
  const Scalar value = numbers.ScalarAt(index);
  if (const auto* whole = std::get_if<int64_t>(&value)) return *whole;
  if (const auto* whole = std::get_if<uint64_t>(&value)) return *whole;
  return ToDouble(value);
}

std::string Coordinate::Shown(int64_t index) const {
  if (texts) return Quoted((*texts)[index]);
  const std::string number = FormatScalar(numbers.ScalarAt(index));
  return ParseTimeUnits(units) ? number + " " + Quoted(units.text) : number;
}

int64_t Coordinate::held_bytes() const {
  auto bytes = static_cast<int64_t>(sizeof(Coordinate) + numbers.bytes().size());
  if (!texts) return bytes + std::ssize(units.text);
  for (const std::string& text : *texts) bytes += std::ssize(text) + int64_t{sizeof(std::string)};
  return bytes;
}

bool IsIdentical(const Coordinate& a, const Coordinate& b) {
  const std::span<const std::byte> ours = a.numbers.bytes();
  const std::span<const std::byte> theirs = b.numbers.bytes();
  return a.units == b.units && a.texts == b.texts && a.numbers.dtype() == b.numbers.dtype() &&
         ours.size() == theirs.size() &&
         (ours.empty() || std::memcmp(ours.data(), theirs.data(), ours.size()) == 0);
}

std::optional<int64_t> FirstDifference(const Coordinate& a, const Coordinate& b) {
  if (a.size() == 0 || &a == &b || IsIdentical(a, b)) return std::nullopt;
  if (a.texts.has_value() != b.texts.has_value()) return 0;
  if (a.texts && b.texts) {
    const int64_t index = std::ranges::mismatch(*a.texts, *b.texts).in1 - a.texts->begin();
    return index < a.size() ? std::optional(index) : std::nullopt;
  }
  if (IsComplex(a.numbers.dtype()) || IsComplex(b.numbers.dtype())) {
    for (int64_t index = 0; index < a.size(); ++index) {
      if (a.numbers.ScalarAt(index) != b.numbers.ScalarAt(index)) return index;
    }
    return std::nullopt;
  }
  const bool are_times = ParseTimeUnits(a.units) && ParseTimeUnits(b.units);
  if (are_times && !ShiftBetween(b.units, a.units)) return 0;
  return FirstDifferentNumber(a, b);
}

Coordinate Slice(const Coordinate& whole, const IndexRange& range) {
  Coordinate part{.units = whole.units, .epsilon = whole.epsilon, .stand_in = whole.stand_in};
  if (whole.texts) {
    std::vector<std::string>& texts = part.texts.emplace();
    for (int64_t index = 0; index < range.count; ++index) {
      texts.push_back((*whole.texts)[range.first + index * range.step]);
    }
    return part;
  }
  part.numbers = Tensor(whole.numbers.dtype(), {range.count});
  const int64_t size = SizeOf(whole.numbers.dtype());
  for (int64_t index = 0; index < range.count; ++index) {
    std::memcpy(&part.numbers.mutable_bytes()[index * size],
                &whole.numbers.bytes()[(range.first + index * range.step) * size], size);
  }
  return part;
}

SharedCoordinate Splice(std::span<const SharedCoordinate> all,
                        std::span<const CoordinateRun> runs) {
  const auto is_like_first = [&](const SharedCoordinate& one) {
    return one != nullptr && one->texts.has_value() == all[0]->texts.has_value() &&
           one->stand_in == all[0]->stand_in;
  };
  if (all.empty() || !std::ranges::all_of(all, is_like_first)) return nullptr;
  const auto spliced = std::make_shared<Coordinate>(Coordinate{.stand_in = all[0]->stand_in});
  if (all[0]->texts) {
    std::vector<std::string>& texts = spliced->texts.emplace();
    for (const CoordinateRun& run : runs) {
      const auto first = all[run.which]->texts->begin() + run.first;
      texts.insert(texts.end(), first, first + run.count);
    }
    return spliced;
  }

  int64_t count = 0;
  for (const CoordinateRun& run : runs) count += run.count;
  for (const SharedCoordinate& one : all)
    spliced->epsilon = std::max(spliced->epsilon, one->epsilon);
  const DType dtype = all[0]->numbers.dtype();
  const auto is_stored_like_first = [&](const SharedCoordinate& one) {
    return one->numbers.dtype() == dtype && one->units == all[0]->units;
  };
  if (std::ranges::all_of(all, is_stored_like_first)) {
    spliced->units = all[0]->units;
    spliced->numbers = Tensor(dtype, {count});
    auto out = spliced->numbers.mutable_bytes().begin();
    const int64_t size = SizeOf(dtype);
    for (const CoordinateRun& run : runs) {
      const std::span<const std::byte> bytes = all[run.which]->numbers.bytes();
      out = std::ranges::copy(bytes.subspan(run.first * size, run.count * size), out).out;
    }
    return spliced;
  }

  std::vector<Units> units;
  for (const SharedCoordinate& one : all) units.push_back(one->units);
  spliced->units = CommonUnits(units);
  std::vector<TimeShift> shifts;
  bool are_whole = true;
  for (const SharedCoordinate& one : all) {
    const TimeShift& shift =
        shifts.emplace_back(ShiftBetween(one->units, spliced->units).value_or(TimeShift{}));
    for (int64_t index = 0; index < one->size() && are_whole; ++index) {
      const long double value = shift.Apply(one->NumberAt(index));
      are_whole = std::abs(value) < 0x1p63L && value == static_cast<int64_t>(value);
    }
  }
  if (!are_whole) spliced->epsilon = std::max(spliced->epsilon, EpsilonOf(DType::kFloat64));
  Tensor& numbers = spliced->numbers = Tensor(are_whole ? DType::kInt64 : DType::kFloat64, {count});
  int64_t next = 0;
  for (const CoordinateRun& run : runs) {
    for (int64_t index = run.first; index < run.first + run.count; ++index, ++next) {
      const long double value = shifts[run.which].Apply(all[run.which]->NumberAt(index));
      if (are_whole) {
        numbers.mutable_values<int64_t>()[next] = static_cast<int64_t>(value);
      } else {
        numbers.mutable_values<double>()[next] = static_cast<double>(value);
      }
    }
  }
  return spliced;
}

int64_t SplicedBytes(const Coordinate& part) {
  return part.texts ? part.held_bytes() : part.size() * int64_t{sizeof(double)};
}

absl::StatusOr<SharedCoordinate> AxisCoordinate::Get() const {
  if (whole == nullptr) return nullptr;
  TENFOLD_ASSIGN_OR_RETURN(SharedCoordinate all, whole->Get());
  if (all == nullptr || (shown.count == all->size() && shown.step == 1)) return all;
  return std::make_shared<const Coordinate>(Slice(*all, shown));
}

AxisCoordinate AxisOf(SharedCoordinate known) {
  if (known == nullptr) return {};
  const int64_t count = known->size();
  return {std::make_shared<LazyCoordinate>(std::move(known)), {0, count}};
}

}  // namespace tenfold::source
