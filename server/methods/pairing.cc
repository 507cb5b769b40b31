#include "server/methods/pairing.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/source/file_coordinates.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::server {
namespace {

using source::AxisCoordinate;
using source::SharedCoordinate;

constexpr char kByPosition[] =
    "; to pair them by position, drop one's names with a reshape (with_dims(None) in Python, "
    "--by-position in the CLI)";

struct Rule {
  // Whether an axis of extent 1 is to be repeated, so that its name need not match.
  bool broadcasts = true;
  std::optional<size_t> joined_axis;  // Along this one, coordinates differ by design.
};

bool HasNames(const Axes& axes) {
  return std::ranges::any_of(axes, [](const Axis& axis) { return !axis.name.empty(); });
}

std::string ShownNames(const Axes& axes) {
  const auto add = [](std::string* out, const Axis& axis) {
    *out += axis.name.empty() ? "unnamed" : Quoted(axis.name);
  };
  return "(" + absl::StrJoin(axes, ", ", add) + ")";
}

bool IsFree(const Axis& axis, const Rule& rule) { return rule.broadcasts && axis.extent == 1; }

// Whether the names allow the axes to be paired from the last, as NumPy pairs them.
bool FitsByPosition(const Axes& own, const Axes& target, const Rule& rule) {
  if (own.size() > target.size()) return !HasNames(own) || !HasNames(target);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const std::string& name = own[axis].name;
    const std::string& there = target[target.size() - own.size() + axis].name;
    if (name.empty() || name == there) continue;
    if (std::ranges::count(target, name, &Axis::name) != 0) return false;
    if (!there.empty() && !IsFree(own[axis], rule)) return false;
  }
  return true;
}

// The operand with each axis at the place of its name in `target`. Nothing if one has no such
// place.
absl::StatusOr<std::optional<Array>> MoveByName(const Array& array, Axes& own, const Axes& target,
                                                const Rule& rule) {
  Dims places(own.size(), -1);
  Axes moved(target.size());
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const std::string& name = own[axis].name;
    if (name.empty() || std::ranges::count(target, name, &Axis::name) != 1 ||
        std::ranges::count(own, name, &Axis::name) != 1) {
      if (IsFree(own[axis], rule)) continue;
      return std::nullopt;
    }
    places[axis] = std::ranges::find(target, name, &Axis::name) - target.begin();
    moved[places[axis]] = own[axis];
  }
  Dims order(own.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t axis) { return places[axis]; });
  Dims shape;
  for (const Axis& axis : moved) shape.push_back(axis.extent);
  own = std::move(moved);
  return ApplyViews(array, std::vector<View>{TransposeView{order}, ReshapeView{shape}});
}

absl::Status AboutField(const absl::Status& error, const std::string& field) {
  return RetryDelayOf(error) ? error : FieldError(error.code(), field, CauseOf(error));
}

// Refuses an auxiliary coordinate, such as a 2-D latitude, that both name and that differs.
absl::Status CheckSameAuxiliaries(const Axes& own, const Axes& target, const Rule& rule,
                                  const std::string& field) {
  const auto auxiliaries_of = [](const Axis& axis) {
    return axis.coordinate.whole != nullptr ? axis.coordinate.whole->auxiliaries.get() : nullptr;
  };
  // After a step, an array's axes may come from several variables.
  struct Variables {
    const source::Auxiliaries* ours;
    const source::Auxiliaries* theirs;
    std::vector<source::SharedDimension> dims;
  };
  std::vector<Variables> all;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const size_t place = target.size() - own.size() + axis;
    const Axis& ours = own[axis];
    const Axis& theirs = target[place];
    const Variables these{auxiliaries_of(ours), auxiliaries_of(theirs)};
    if (these.ours == nullptr || these.theirs == nullptr || ours.name != theirs.name ||
        ours.extent != theirs.extent || place == rule.joined_axis) {
      continue;
    }
    const auto known = std::ranges::find_if(all, [&](const Variables& one) {
      return one.ours == these.ours && one.theirs == these.theirs;
    });
    (known != all.end() ? *known : all.emplace_back(these))
        .dims.push_back({ours.name, ours.coordinate.shown, theirs.coordinate.shown});
  }
  for (const auto& [ours, theirs, dims] : all) {
    const absl::StatusOr<std::string> mismatch = AuxiliaryMismatch(*ours, *theirs, dims);
    if (!mismatch.ok()) return AboutField(mismatch.status(), field);
    if (!mismatch->empty()) return InvalidField(field, *mismatch + kByPosition);
  }
  return absl::OkStatus();
}

absl::StatusOr<Array> Pair(Axes& target, const OpenedArray& operand, const Rule& rule,
                           const std::string& field) {
  Array array = operand.array;
  Axes own = AxesOf(operand);
  if (!FitsByPosition(own, target, rule)) {
    TENFOLD_ASSIGN_OR_RETURN(const std::optional<Array> moved,
                             MoveByName(array, own, target, rule));
    if (!moved) {
      return InvalidField(field, absl::StrCat("it has the axes ", ShownNames(own),
                                              ", which do not align by name with ",
                                              ShownNames(target), kByPosition));
    }
    array = *moved;
  }
  if (own.size() > target.size()) target.insert(target.begin(), own.size() - target.size(), {});
  for (size_t axis = 0; axis < own.size(); ++axis) {
    const size_t place = target.size() - own.size() + axis;
    const Axis& ours = own[axis];
    Axis& theirs = target[place];
    const bool is_named_already = std::ranges::count(target, ours.name, &Axis::name) != 0;
    if (theirs.name.empty() && !is_named_already && (ours.extent != 1 || theirs.extent == 1)) {
      theirs.name = ours.name;
    }
    const bool is_stray = !ours.name.empty() && ours.name != theirs.name;
    if (is_stray || place == rule.joined_axis) continue;
    TENFOLD_RETURN_IF_ERROR(CheckSameCoordinate(theirs, ours.coordinate, rule.broadcasts, field));
    if (theirs.extent == 1 && ours.extent != 1) theirs = {ours.extent, theirs.name};
    if (theirs.extent == ours.extent && theirs.coordinate.whole == nullptr) {
      theirs.coordinate = ours.coordinate;
    }
  }
  TENFOLD_RETURN_IF_ERROR(CheckSameAuxiliaries(own, target, rule, field));
  return array;
}

// Whether they are slices of one coordinate that differ only in where they start, as x[1:] and
// x[:-1] do. Whoever slices so means to pair by position.
absl::StatusOr<bool> IsShifted(const AxisCoordinate& a, const AxisCoordinate& b) {
  if (a.shown.step != b.shown.step && a.shown.count > 1 && b.shown.count > 1) return false;
  if (a.whole->IsKnownToEqual(*b.whole)) return true;
  TENFOLD_ASSIGN_OR_RETURN(const SharedCoordinate ours, a.whole->Get());
  TENFOLD_ASSIGN_OR_RETURN(const SharedCoordinate theirs, b.whole->Get());
  return ours != nullptr && theirs != nullptr && ours->size() == theirs->size() &&
         !FirstDifference(*ours, *theirs);
}

// What is wrong with pairing them, or "".
absl::StatusOr<std::string> Mismatch(const AxisCoordinate& own, const AxisCoordinate& other,
                                     bool broadcasts) {
  TENFOLD_ASSIGN_OR_RETURN(const bool is_shifted, IsShifted(own, other));
  if (is_shifted) return "";
  TENFOLD_ASSIGN_OR_RETURN(const SharedCoordinate ours, own.Get());
  TENFOLD_ASSIGN_OR_RETURN(const SharedCoordinate theirs, other.Get());
  if (ours == nullptr || theirs == nullptr) return "";
  // A list of names says nothing about a list of numbers, or about names of another kind.
  const bool has_stand_in = !ours->stand_in.empty() || !theirs->stand_in.empty();
  const bool are_two_kinds =
      !ours->stand_in.empty() && !theirs->stand_in.empty() && ours->stand_in != theirs->stand_in;
  if (are_two_kinds || (has_stand_in && !(ours->texts && theirs->texts))) return "";
  // A field that does not change is often stored with one nominal date.
  const source::Coordinate& shorter = ours->size() < theirs->size() ? *ours : *theirs;
  const std::optional<source::TimeUnits> time = ParseTimeUnits(shorter.units);
  if (broadcasts && shorter.size() == 1 && time && time->is_date) return "";
  if (ours->size() != theirs->size()) {
    return absl::StrCat(shorter.Shown(0), " would be paired with each of ",
                        std::max(ours->size(), theirs->size()));
  }
  const std::optional<int64_t> index = FirstDifference(*ours, *theirs);
  if (!index) return "";
  return absl::StrCat(ours->Shown(*index), " would be paired with ", theirs->Shown(*index));
}

// The coordinates of the parts end to end, if all have one.
AxisCoordinate Concatenated(std::vector<AxisCoordinate> parts, const MemoryMeter& meter) {
  int64_t count = 0;
  for (const AxisCoordinate& part : parts) {
    if (part.whole == nullptr) return {};
    count += part.shown.count;
  }
  const auto read = [parts = std::move(parts), meter]() -> absl::StatusOr<SharedCoordinate> {
    MemoryCharge charge(meter);
    std::vector<SharedCoordinate> all;
    std::vector<source::CoordinateRun> runs;
    for (const AxisCoordinate& part : parts) {
      runs.push_back({all.size(), 0, part.shown.count});
      TENFOLD_ASSIGN_OR_RETURN(all.emplace_back(), part.Get());
      if (all.back() == nullptr) return nullptr;
      TENFOLD_RETURN_IF_ERROR(charge.Add(all.back()->held_bytes() + SplicedBytes(*all.back())));
    }
    charge.Keep();
    return Splice(all, runs);
  };
  return {std::make_shared<source::LazyCoordinate>(read), {0, count}};
}

}  // namespace

absl::Status CheckSameCoordinate(const Axis& axis, const AxisCoordinate& other, bool broadcasts,
                                 const std::string& field) {
  const int64_t fewer = std::min(axis.extent, other.shown.count);
  const bool can_pair = axis.extent == other.shown.count || (broadcasts && fewer == 1);
  if (!can_pair || fewer == 0 || axis.coordinate.whole == nullptr || other.whole == nullptr) {
    return absl::OkStatus();
  }
  const absl::StatusOr<std::string> mismatch = Mismatch(other, axis.coordinate, broadcasts);
  if (!mismatch.ok()) return AboutField(mismatch.status(), field);
  if (mismatch->empty()) return absl::OkStatus();
  return InvalidField(field, absl::StrCat("it has other labels along ",
                                          axis.name.empty() ? "an axis" : Quoted(axis.name),
                                          " than the tensor beside it: ", *mismatch, kByPosition));
}

absl::StatusOr<Array> PairWith(Axes& axes, const OpenedArray& operand, const std::string& field) {
  if (operand.dims.empty() && operand.coordinates.empty()) return operand.array;
  return Pair(axes, operand, {}, field);
}

absl::Status AddOwnAxes(OpenedArray& input, const OpenedArray& operand, const AxisNames& reduced) {
  Axes axes = AxesOf(input);
  const Axes theirs = AxesOf(operand);
  const auto has = [](const Axes& some, const Axis& axis) {
    return std::ranges::count(some, axis.name, &Axis::name) != 0;
  };
  bool shares_one = false;
  Dims lacking;
  for (const Axis& axis : axes) {
    if (axis.name.empty() || std::ranges::count(reduced, axis.name) == 0) continue;
    shares_one |= has(theirs, axis);
    if (!has(theirs, axis)) lacking.push_back(axis.extent);
  }
  if (!shares_one || FitsByPosition(theirs, axes, {})) return absl::OkStatus();
  Dims shape = input.array.shape();
  for (const Axis& axis : theirs) {
    if (axis.name.empty() || axis.extent == 1 || has(axes, axis)) continue;
    if (std::ranges::count(lacking, axis.extent) != 0) return absl::OkStatus();
    axes.push_back({1, axis.name});
    shape.push_back(1);
  }
  if (shape == input.array.shape()) return absl::OkStatus();
  TENFOLD_ASSIGN_OR_RETURN(input.array,
                           ApplyViews(input.array, std::vector<View>{ReshapeView{shape}}));
  SetAxes(axes, input);
  return absl::OkStatus();
}

absl::StatusOr<Paired> PairAll(std::span<const OpenedArray* const> operands,
                               absl::FunctionRef<std::string(size_t)> field_of) {
  const OpenedArray* leader = std::ranges::max(operands, {}, [](const OpenedArray* operand) {
    return std::pair(!operand->dims.empty(), operand->array.shape().size());
  });
  Paired paired{.axes = AxesOf(*leader)};
  for (const OpenedArray* operand : operands) {
    Array& array = paired.arrays.emplace_back(operand->array);
    if (operand == leader) continue;
    TENFOLD_ASSIGN_OR_RETURN(array,
                             Pair(paired.axes, *operand, {}, field_of(paired.arrays.size() - 1)));
  }
  return paired;
}

absl::StatusOr<Paired> PairParts(std::span<const OpenedArray> parts, int64_t axis,
                                 const std::string& field, const MemoryMeter& meter) {
  const auto named = std::ranges::find_if(parts, [](const auto& one) { return !one.dims.empty(); });
  Paired paired{.axes = AxesOf(named != parts.end() ? *named : parts[0])};
  const size_t rank = paired.axes.size();
  TENFOLD_ASSIGN_OR_RETURN(const int joined,
                           NormalizeAxis(axis, std::ssize(paired.axes), field + ".axis"));
  std::vector<AxisCoordinate> along;
  for (const OpenedArray& part : parts) {
    Array& array = paired.arrays.emplace_back(part.array);
    AxisCoordinate& coordinate = along.emplace_back();
    if (array.shape().size() != rank || (part.dims.empty() && part.coordinates.empty())) continue;
    TENFOLD_ASSIGN_OR_RETURN(array, Pair(paired.axes, part, {false, joined},
                                         absl::StrCat(field, ".parts[", along.size() - 1, "]")));
    if (part.coordinates.empty()) continue;
    const std::string& name = paired.axes[joined].name;
    const bool has_moved = !name.empty() && std::ranges::count(part.dims, name) == 1;
    coordinate = part.coordinates[has_moved ? std::ranges::find(part.dims, name) - part.dims.begin()
                                            : joined];
  }
  paired.axes[joined].coordinate = Concatenated(std::move(along), meter);
  return paired;
}

}  // namespace tenfold::server
