#include "tenfold/core/source/file_coordinates.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/engine/reduce.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/reuse/cached_computation.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::source {
namespace {

// A coordinate is decoded for each file, and a chunk may be far longer than its array.
constexpr int64_t kMaxCoordinateChunk = 1 << 21;

// Larger variables are compared in slabs of about this many elements.
constexpr int64_t kComparedAtOnce = 1 << 21;

// NumPy's units of time, as CF writes them.
constexpr auto kCfTimeSteps = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"W", "weeks"},
    {"D", "days"},
    {"h", "hours"},
    {"m", "minutes"},
    {"s", "seconds"},
    {"ms", "milliseconds"},
    {"us", "microseconds"},
    {"ns", "nanoseconds"},
});

bool IsRoundedByFloat64(int64_t number) {
  constexpr int64_t kMostExact = int64_t{1} << 53;
  return number < -kMostExact || number > kMostExact;
}

// A missing integer is read as 0, which is a value like any other. So it becomes NaN, or NaT among
// times that floats would round, such as nanoseconds since 1970.
Tensor WithGapsMarked(const Result& read, const Units& units) {
  const Tensor& values = read.outputs[0].values;
  if (!read.missing || !IsInteger(values.dtype())) return values;
  const std::span<const std::byte> marks = read.missing->bytes();
  if (std::ranges::count(marks, std::byte{0}) == std::ssize(marks)) return values;
  if (values.dtype() == DType::kInt64 && ParseTimeUnits(units) &&
      std::ranges::any_of(values.values<int64_t>(), IsRoundedByFloat64)) {
    Tensor times(DType::kInt64, values.shape());
    for (int64_t index = 0; index < values.size(); ++index) {
      times.mutable_values<int64_t>()[index] =
          marks[index] == std::byte{0} ? values.values<int64_t>()[index] : kNotATime;
    }
    return times;
  }
  Tensor floats(DType::kFloat64, values.shape());
  for (int64_t index = 0; index < values.size(); ++index) {
    floats.mutable_values<double>()[index] =
        marks[index] == std::byte{0} ? values.DoubleAt(index) : NAN;
  }
  return floats;
}

std::string IdentityOfGroup(const Place& place, const std::string& user) {
  // No name holds a NUL.
  return place.root + '\0' + place.key + '\0' + std::string(format::ParentName(user)) + '\0';
}

// The part `ranges` of a variable whose dimensions are put in the order of `dims`.
struct Cut {
  const format::Variable& variable;
  const std::vector<std::string>& dims;
  std::vector<IndexRange> ranges;

  [[nodiscard]] absl::StatusOr<Coordinate> Read(const View& slab, MemoryCharge& charge) const {
    if (variable.logical_type.is_text()) {
      TENFOLD_ASSIGN_OR_RETURN(const Coordinate all, ReadValues(variable, variable.array, charge));
      return Slice(all, ranges[0]);
    }
    Dims order;
    for (const std::string& dim : dims) {
      order.push_back(std::ranges::find(variable.dims, dim) - variable.dims.begin());
    }
    SliceView slice;
    for (const IndexRange& range : ranges) {
      const int64_t stop = range.first + range.count * range.step;
      slice.ranges.push_back(
          {range.first, stop < 0 ? std::nullopt : std::optional(stop), range.step});
    }
    TENFOLD_ASSIGN_OR_RETURN(
        const Array part,
        ApplyViews(variable.array, std::vector<View>{TransposeView{order}, slice, slab}));
    return ReadValues(variable, part, charge);
  }

  [[nodiscard]] Cut Whole() const {
    Cut whole{variable, dims};
    for (const std::string& dim : dims) {
      const size_t axis = std::ranges::find(variable.dims, dim) - variable.dims.begin();
      whole.ranges.push_back({0, variable.array.shape()[axis]});
    }
    return whole;
  }

  [[nodiscard]] Dims shape() const {
    Dims extents;
    for (const IndexRange& range : ranges) extents.push_back(range.count);
    return extents;
  }
};

// The first two values that differ, or "". Precondition: the cuts have one shape.
absl::StatusOr<std::string> Mismatch(const Cut& a, const Cut& b, const MemoryMeter& meter) {
  for (const View& slab : SlabsOfShape(a.shape())) {
    MemoryCharge charge(meter);
    TENFOLD_ASSIGN_OR_RETURN(const Coordinate ours, a.Read(slab, charge));
    TENFOLD_ASSIGN_OR_RETURN(const Coordinate theirs, b.Read(slab, charge));
    if (const std::optional<int64_t> at = FirstDifference(ours, theirs)) {
      return absl::StrCat(ours.Shown(*at), " would be paired with ", theirs.Shown(*at));
    }
  }
  return "";
}

absl::StatusOr<std::string> MismatchAlong(std::span<const SharedDimension> dims,
                                          const format::Variable& a, const format::Variable& b,
                                          const MemoryMeter& meter) {
  const bool is_text = a.logical_type.is_text();
  if (!std::ranges::is_permutation(a.dims, b.dims) || is_text != b.logical_type.is_text() ||
      (is_text && a.dims.size() != 1)) {
    return "";
  }
  Cut ours{a, a.dims};
  Cut theirs{b, a.dims};
  bool is_shifted = false;
  bool steps_alike = true;
  for (const std::string& name : a.dims) {
    const auto dim = std::ranges::find(dims, name, &SharedDimension::name);
    if (dim == dims.end() || std::ranges::count(a.dims, name) > 1) return "";
    ours.ranges.push_back(dim->ours);
    theirs.ranges.push_back(dim->theirs);
    is_shifted |= dim->ours.first != dim->theirs.first;
    steps_alike &= dim->ours.step == dim->theirs.step || dim->ours.count == 1;
  }
  const auto lies_inside = [](const Cut& cut) {
    return std::ranges::equal(
        cut.ranges, cut.Whole().ranges, [](const auto& part, const auto& all) {
          return std::max(part.first, part.first + (part.count - 1) * part.step) < all.count;
        });
  };
  if (ElementCount(ours.shape()) <= 1 || !lies_inside(ours) || !lies_inside(theirs)) return "";
  TENFOLD_ASSIGN_OR_RETURN(std::string mismatch, Mismatch(ours, theirs, meter));
  if (mismatch.empty() || !is_shifted || !steps_alike ||
      ours.Whole().shape() != theirs.Whole().shape()) {
    return mismatch;
  }
  // Slices of one grid that differ only in where they start pair by position.
  TENFOLD_ASSIGN_OR_RETURN(const std::string whole, Mismatch(ours.Whole(), theirs.Whole(), meter));
  return whole.empty() ? whole : mismatch;
}

}  // namespace

absl::StatusOr<SharedCoordinate> ReadVector(const format::Variable& variable,
                                            const std::string& name, std::string stand_in,
                                            MemoryCharge& charge) {
  const int64_t size = ElementCount(variable.array.shape());
  if (!variable.chunks.empty() && variable.chunks[0] > std::max(kMaxCoordinateChunk, size)) {
    return absl::InvalidArgumentError(absl::StrCat("its coordinate ", Quoted(name),
                                                   " has chunks of over ", kMaxCoordinateChunk,
                                                   " values, and fewer values than that"));
  }
  TENFOLD_ASSIGN_OR_RETURN(Coordinate values, ReadValues(variable, variable.array, charge));
  values.stand_in = std::move(stand_in);
  return std::make_shared<const Coordinate>(std::move(values));
}

std::vector<View> SlabsOfShape(const Dims& shape) {
  std::vector<SliceView> slabs(1);
  int64_t rest = ElementCount(shape);
  for (size_t axis = 0; rest > kComparedAtOnce; ++axis) {
    rest /= shape[axis];
    const int64_t rows = std::max<int64_t>(kComparedAtOnce / rest, 1);
    std::vector<SliceView> finer;
    for (const SliceView& slab : slabs) {
      for (int64_t row = 0; row < shape[axis]; row += rows) {
        finer.emplace_back(slab).ranges.push_back({row, row + rows});
      }
    }
    slabs = std::move(finer);
  }
  return {slabs.begin(), slabs.end()};
}

std::vector<std::string> NamesInAttribute(const std::string& attrs_json, const char* attribute) {
  if (attrs_json.find(attribute) == std::string::npos) return {};
  const absl::StatusOr<format::Json> attrs = format::ParseJson(attrs_json);
  if (!attrs.ok()) return {};
  return absl::StrSplit(format::TextOf(format::Member(*attrs, attribute)), ' ', absl::SkipEmpty());
}

absl::StatusOr<std::optional<format::Variable>> FindReferenced(const Dataset& dataset,
                                                               const std::string& user,
                                                               const std::string& name) {
  if (name.empty() || !CheckStaysInside(name.substr(name[0] == '/' ? 1 : 0)).ok()) {
    return std::nullopt;
  }
  for (std::string group = user; !group.empty();) {
    group.resize(group.substr(0, group.size() - 1).rfind('/') + 1);
    const std::string path = name[0] == '/' ? name.substr(1) : group + name;
    absl::StatusOr<Found> found = dataset.Open(path, std::nullopt);
    if (absl::IsInvalidArgument(found.status())) found = dataset.Open(path, false);
    if (absl::IsNotFound(found.status())) continue;
    if (absl::IsUnimplemented(found.status())) break;
    TENFOLD_RETURN_IF_ERROR(found.status());
    return std::move(found->variable);
  }
  return std::nullopt;
}

Units UnitsOf(const format::Variable& variable) {
  const LogicalType& type = variable.logical_type;
  if (!type.is_time()) return {variable.units, variable.calendar};
  for (const auto& [unit, step] : kCfTimeSteps) {
    if (unit != type.unit) continue;
    if (type.kind == LogicalType::Kind::kTimedelta) return {std::string(step)};
    return {std::string(step) + " since 1970-01-01", "proleptic_gregorian"};
  }
  return {type.name()};
}

absl::StatusOr<Coordinate> ReadValues(const format::Variable& variable, const Array& part,
                                      MemoryCharge& charge) {
  if (variable.logical_type.is_text()) {
    Coordinate coordinate;
    TENFOLD_ASSIGN_OR_RETURN(coordinate.texts, variable.logical_type.texts->read());
    // Fortran pads text with spaces.
    for (std::string& text : *coordinate.texts) text.resize(text.find_last_not_of(' ') + 1);
    TENFOLD_RETURN_IF_ERROR(charge.Add(coordinate.held_bytes()));
    return coordinate;
  }
  const Context context{.check_stop = WaitScope::Current()};
  const int64_t size = ElementCount(part.shape());
  MemoryCharge working(charge.meter());
  if (charge.meter()) {
    TENFOLD_RETURN_IF_ERROR(working.Add(SaturatingAdd(
        WorkingBytes(part, 1, context), SaturatingMultiply(size, SizeOf(part.dtype()) + 9))));
  }
  TENFOLD_RETURN_IF_ERROR(reuse::ExpectReads({&part, 1}));
  TENFOLD_ASSIGN_OR_RETURN(const Result read, Read(part, context));
  const Units units = UnitsOf(variable);
  Coordinate coordinate = Coordinate::Of(WithGapsMarked(read, units), units);
  TENFOLD_RETURN_IF_ERROR(charge.Add(coordinate.held_bytes()));
  return coordinate;
}

absl::StatusOr<SharedCoordinate> ReadDimensionCoordinate(const Dataset& dataset,
                                                         const std::string& user,
                                                         const std::string& dim,
                                                         MemoryCharge& charge) {
  const auto read = [&](const Dataset& from) -> absl::StatusOr<SharedCoordinate> {
    TENFOLD_ASSIGN_OR_RETURN(const auto variable, FindReferenced(from, user, dim));
    if (!variable || variable->array.shape().size() > 1) return nullptr;
    return ReadVector(*variable, dim, "", charge);
  };
  return dataset.CachedCoordinate(user, "own " + dim, charge, read);
}

absl::StatusOr<SharedCoordinate> ReadStandIn(const Dataset& dataset, const std::string& user,
                                             const std::vector<std::string>& auxiliaries,
                                             const std::string& dim, MemoryCharge& charge) {
  if (auxiliaries.empty()) return nullptr;
  const auto read = [&](const Dataset& from) -> absl::StatusOr<SharedCoordinate> {
    for (const std::string& name : auxiliaries) {
      TENFOLD_ASSIGN_OR_RETURN(const auto variable, FindReferenced(from, user, name));
      if (variable && variable->logical_type.is_text() && variable->dims == std::vector{dim}) {
        return ReadVector(*variable, name, name, charge);
      }
    }
    return nullptr;
  };
  // No auxiliary's name is empty or has a space.
  return dataset.CachedCoordinate(
      user, absl::StrCat("among ", absl::StrJoin(auxiliaries, " "), "  ", dim), charge, read);
}

std::vector<AxisCoordinate> LazyCoordinatesOf(const Place& place, const SharedDataset& dataset,
                                              const std::string& name,
                                              const format::Variable& variable,
                                              const MemoryMeter& meter) {
  std::vector<AxisCoordinate> axes(variable.dims.size());
  if (axes.empty()) return axes;
  const std::vector<std::string> auxiliaries = NamesInAttribute(variable.attrs_json, "coordinates");
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const std::string& dim = variable.dims[axis];
    if (dim.empty()) continue;
    const int64_t extent = variable.array.shape()[axis];
    const auto read = [=]() -> absl::StatusOr<SharedCoordinate> {
      MemoryCharge charge(meter);
      absl::StatusOr<SharedCoordinate> found = ReadDimensionCoordinate(*dataset, name, dim, charge);
      if (found.ok() && *found == nullptr) {
        found = ReadStandIn(*dataset, name, auxiliaries, dim, charge);
      }
      charge.Keep();
      return found.ok() && *found != nullptr && (*found)->size() != extent ? nullptr : found;
    };
    const std::string identity = IdentityOfGroup(place, name) + dim;
    axes[axis] = {std::make_shared<LazyCoordinate>(read, identity), {0, extent}};
  }
  return axes;
}

void AddAuxiliaries(const Place& place, const SharedDataset& dataset, const std::string& name,
                    std::span<const size_t> joined_axes, const MemoryMeter& meter,
                    OpenedArray& opened) {
  std::vector<std::string> names = NamesInAttribute(opened.attrs_json, "coordinates");
  if (names.empty()) return;
  const auto auxiliaries = std::make_shared<const Auxiliaries>(
      Auxiliaries{dataset, name, std::move(names), IdentityOfGroup(place, name), meter});
  for (size_t axis = 0; axis < opened.coordinates.size(); ++axis) {
    if (std::ranges::count(joined_axes, axis) != 0) continue;
    AxisCoordinate& coordinate = opened.coordinates[axis];
    if (coordinate.whole == nullptr) {
      coordinate = {std::make_shared<LazyCoordinate>(SharedCoordinate()),
                    {0, opened.array.shape()[axis]}};
    }
    coordinate.whole->auxiliaries = auxiliaries;
  }
}

absl::StatusOr<std::string> AuxiliaryMismatch(const Auxiliaries& ours, const Auxiliaries& theirs,
                                              std::span<const SharedDimension> dims) {
  const auto steps_alike = [](const SharedDimension& dim) {
    return dim.ours.step == dim.theirs.step;
  };
  if (ours.identity == theirs.identity && std::ranges::all_of(dims, steps_alike)) return "";
  for (const std::string& name : ours.names) {
    if (std::ranges::count(theirs.names, name) == 0) continue;
    TENFOLD_ASSIGN_OR_RETURN(const auto a, FindReferenced(*ours.dataset, ours.user, name));
    TENFOLD_ASSIGN_OR_RETURN(const auto b, FindReferenced(*theirs.dataset, theirs.user, name));
    // A dimension's own coordinate has its own rule.
    if (!a || !b || a->dims == std::vector{name}) continue;
    TENFOLD_ASSIGN_OR_RETURN(const std::string mismatch, MismatchAlong(dims, *a, *b, ours.meter));
    if (!mismatch.empty()) {
      return absl::StrCat("its coordinate ", Quoted(name),
                          " differs from that of the tensor beside it: ", mismatch);
    }
  }
  return "";
}

}  // namespace tenfold::source
