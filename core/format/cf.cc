#include "tenfold/core/format/cf.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tenfold/core/io/text.h"

namespace tenfold::format {
namespace {

// An attribute's numbers. Other items can match no element, and are left out.
std::vector<Scalar> AttributeNumbers(const StoredVariable& stored, const char* name) {
  const Json& value = Member(stored.attrs, name);
  std::vector<Scalar> numbers;
  for (const Json& item : value) {  // A single value is its own item.
    if (const std::optional<Scalar> number = NumberOf(item)) numbers.push_back(*number);
  }
  return numbers;
}

bool IsCoordinateVariable(std::string_view name, const std::vector<std::string>& dims) {
  return dims.size() == 1 && !name.empty() && dims[0] == BaseName(name);
}

// CF allows no missing values in a coordinate variable, and a valid range on a position or a time
// is often left over from another convention, as [-180, 180] is on longitudes that run to 360.
bool IgnoresValidRange(const StoredVariable& stored) {
  const auto is_place_or_time = [](std::string_view name) {
    constexpr auto kNames =
        std::to_array<std::string_view>({"lat", "latitude", "lon", "longitude", "time"});
    return std::ranges::count(kNames, absl::AsciiStrToLower(std::string(name))) > 0;
  };
  const std::string base(BaseName(stored.name));
  for (const std::string_view suffix : {"_bnds", "_bounds"}) {
    if (!base.ends_with(suffix)) continue;
    const std::string owner = base.substr(0, base.size() - suffix.size());
    if (is_place_or_time(owner) || std::ranges::count(stored.dims, owner) != 0) return true;
  }
  const Json& units = Member(stored.attrs, "units");
  return IsCoordinateVariable(stored.name, stored.dims) || is_place_or_time(base) ||
         is_place_or_time(TextOf(Member(stored.attrs, "standard_name"))) ||
         units == "degrees_north" || units == "degrees_east";
}

// The lower end of the valid range if `end` is 0, and the upper if it is 1.
std::optional<Scalar> ValidBound(const StoredVariable& stored, size_t end) {
  const std::vector<Scalar> range = AttributeNumbers(stored, "valid_range");
  const std::vector<Scalar> given =
      range.size() == 2 ? std::vector{range[end]}
                        : AttributeNumbers(stored, end == 0 ? "valid_min" : "valid_max");
  if (given.size() != 1 || IsNan(given[0])) return std::nullopt;
  return given[0];
}

// NetCDF's guide lets the valid range of bytes have a wider type, to say that they are unsigned.
bool HasUnsignedByteRange(const StoredVariable& stored) {
  const std::optional<Scalar> high = ValidBound(stored, 1);
  if (stored.dtype != DType::kInt8 || !high) return false;
  const bool is_packed =
      stored.attrs.contains("scale_factor") || stored.attrs.contains("add_offset");
  return !(is_packed && std::holds_alternative<double>(*high)) && ToDouble(*high) > INT8_MAX &&
         ToDouble(*high) <= UINT8_MAX && ToDouble(ValidBound(stored, 0).value_or(0.0)) >= 0;
}

DType MeantDType(const StoredVariable& stored) {
  const Json& given = Member(stored.attrs, "_Unsigned");
  const auto says = [&](bool answer) {
    return given == answer || absl::EqualsIgnoreCase(TextOf(given), answer ? "true" : "false");
  };
  const std::string name(NameOf(stored.dtype));
  if (says(false)) {
    return KindOf(stored.dtype) == DTypeKind::kUnsigned ? *DTypeNamed(name.substr(1))
                                                        : stored.dtype;
  }
  const bool is_unsigned = says(true) || HasUnsignedByteRange(stored);
  return is_unsigned && KindOf(stored.dtype) == DTypeKind::kSigned ? *DTypeNamed("u" + name)
                                                                   : stored.dtype;
}

// A value of the stored type, as its bits are meant. Any other number is itself.
Scalar AsMeant(const Scalar& value, DType stored, DType meant) {
  const std::optional<Element> element = stored == meant ? std::nullopt : ToElement(value, stored);
  return element ? LoadScalar(meant, element->data()) : value;
}

// The well-known fill, if any, that a Zarr 2 array's fill_value gives to six digits.
std::optional<double> WellKnownFill(const StoredVariable& stored) {
  if (!stored.zarr_fill || !IsFloat(stored.dtype)) return std::nullopt;
  constexpr double kFloatMax = std::numeric_limits<float>::max();
  constexpr double kDoubleMax = std::numeric_limits<double>::max();
  const std::string printed = absl::StrFormat("%g", ToDouble(*stored.zarr_fill));
  for (const double known :
       {ToDouble(*DefaultFill(DType::kFloat64)), kFloatMax, -kFloatMax, kDoubleMax, -kDoubleMax}) {
    if (absl::StrFormat("%g", known) == printed) return known;
  }
  return std::nullopt;
}

// Any other fill that was rounded to six digits is lost, so all that round to it are missing.
absl::StatusOr<Array> MaskNearRoundedFill(const StoredVariable& stored, const Array& array) {
  if (!stored.fill_has_six_digits || !stored.zarr_fill || !IsFloat(stored.dtype)) return array;
  double fill = 0;  // As it was printed, before it was rounded to the dtype.
  if (!absl::SimpleAtod(absl::StrFormat("%g", ToDouble(*stored.zarr_fill)), &fill)) return array;
  const bool is_exact = std::abs(fill) < 1e6 && fill == std::round(fill);
  if (is_exact || !std::isfinite(fill) || WellKnownFill(stored)) return array;
  const double reach = 0.5 * std::pow(10.0, std::floor(std::log10(std::abs(fill))) - 5);
  const auto step = [](std::string_view function, const Array& a, const Array& b) {
    return ApplyStep(function, std::array{a, b}, std::nullopt, "decode");
  };
  TENFOLD_ASSIGN_OR_RETURN(const Array above,
                           step("greater_equal", array, Array::Number(fill - reach)));
  TENFOLD_ASSIGN_OR_RETURN(const Array below,
                           step("less_equal", array, Array::Number(fill + reach)));
  TENFOLD_ASSIGN_OR_RETURN(const Array is_near, step("and", above, below));
  return WithMask(array, is_near, "decode");
}

// Dates or durations, by the units and the `dtype` attribute that xarray gives them.
bool CountsTime(const Json& attrs) {
  constexpr auto kSteps = std::to_array<std::string_view>(
      {"days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"});
  const std::string units = TextOf(Member(attrs, "units"));
  return units.find(" since ") != std::string::npos || std::ranges::count(kSteps, units) > 0 ||
         TextOf(Member(attrs, "dtype")).starts_with("timedelta64");
}

std::vector<Scalar> FillValues(const StoredVariable& stored, DType meant) {
  std::vector<Scalar> fills;
  for (const char* name : {"_FillValue", "missing_value"}) {
    std::vector<Scalar> numbers = AttributeNumbers(stored, name);
    if (IsComplex(stored.dtype) && numbers.size() == 2) {
      numbers = {std::complex<double>(ToDouble(numbers[0]), ToDouble(numbers[1]))};
    }
    fills.insert(fills.end(), numbers.begin(), numbers.end());
  }
  if (stored.zarr_fill) fills.push_back(*stored.zarr_fill);
  if (stored.nodata) fills.push_back(*stored.nodata);
  if (const std::optional<double> known = WellKnownFill(stored)) fills.emplace_back(*known);
  // xarray stores NaT as it is, and declares no fill for it.
  if (meant == DType::kInt64 && CountsTime(stored.attrs)) fills.emplace_back(kNotATime);
  // With the other sign, the default fill would lie in the middle of the range.
  if (stored.is_netcdf && !stored.attrs.contains("_FillValue") && SizeOf(stored.dtype) > 1 &&
      meant == stored.dtype) {
    if (const std::optional<Scalar> fill = DefaultFill(stored.dtype)) fills.push_back(*fill);
  }
  return fills;
}

absl::Status Undecodable(const std::string& cause) {
  return absl::InvalidArgumentError(cause + "; decode=False gives the stored values");
}

absl::StatusOr<std::optional<double>> PackingNumber(const StoredVariable& stored,
                                                    const char* name) {
  const Json& value = Member(stored.attrs, name);
  if (value.is_null()) return std::nullopt;
  const std::vector<Scalar> numbers = AttributeNumbers(stored, name);
  if (value.size() == 1 && numbers.size() == 1) return ToDouble(numbers[0]);
  return Undecodable("its " + std::string(name) + ", " + Shown(value) + ", is not one number");
}

struct Packing {
  std::optional<double> scale;
  std::optional<double> offset;
};

// CF wants the valid range of packed integers in their own type. Older files, NCEP's among them,
// give it as floats in unpacked units, and then this moves it to the nearest stored values. Returns
// whether it did.
absl::StatusOr<bool> PackBounds(const StoredVariable& stored, DType meant, const Packing& packing,
                                bool is_asked_for, MissingSpec& missing) {
  const double scale = packing.scale.value_or(1);
  const double offset = packing.offset.value_or(0);
  if (!IsInteger(meant) || !std::isnormal(scale) || !std::isfinite(offset) ||
      (scale == 1 && offset == 0)) {
    return false;
  }
  bool has_floats = false;
  bool may_be_stored = true;
  for (const std::optional<Scalar>& bound : {missing.valid_min, missing.valid_max}) {
    if (!bound || std::isinf(ToDouble(*bound))) continue;
    has_floats |= std::holds_alternative<double>(*bound);
    may_be_stored &= ToElement(*bound, meant) || ToElement(*bound, stored.dtype);
  }
  if (!has_floats) return false;
  if (may_be_stored && !is_asked_for) {
    return Undecodable(
        "it is ambiguous: its valid range is given as floats, which could be in stored units or in "
        "unpacked ones. Give decode=True if they are unpacked");
  }
  for (std::optional<Scalar>* bound : {&missing.valid_min, &missing.valid_max}) {
    if (*bound) *bound = std::round((ToDouble(**bound) - offset) / scale);
  }
  if (scale < 0) std::swap(missing.valid_min, missing.valid_max);
  return true;
}

// Such a range says nothing. NEMO writes (1e20, -1e20), the start of a search for the extremes.
bool IsInverted(const MissingSpec& missing, DType stored, DType meant) {
  if (!missing.valid_min || !missing.valid_max) return false;
  if (std::holds_alternative<double>(*missing.valid_min)) meant = stored;  // They may be unpacked.
  return std::is_gt(CompareReal(AsMeant(*missing.valid_min, stored, meant),
                                AsMeant(*missing.valid_max, stored, meant)));
}

absl::StatusOr<std::optional<MissingSpec>> MissingOf(const StoredVariable& stored, DType meant,
                                                     const Packing& packing, bool is_asked_for) {
  MissingSpec missing;
  for (const Scalar& given : FillValues(stored, meant)) {
    const Scalar fill = AsMeant(given, stored.dtype, meant);
    if (IsNan(fill)) {
      missing.nan = !IsInteger(meant);
    } else if (ToElement(fill, meant) &&
               std::ranges::find(missing.fill_values, fill) == missing.fill_values.end()) {
      missing.fill_values.push_back(fill);
    }
  }
  if (!IsComplex(meant) && !IgnoresValidRange(stored)) {
    missing.valid_min = ValidBound(stored, 0);
    missing.valid_max = ValidBound(stored, 1);
  }
  if (IsInverted(missing, stored.dtype, meant))
    missing.valid_min = missing.valid_max = std::nullopt;
  TENFOLD_ASSIGN_OR_RETURN(const bool were_unpacked,
                           PackBounds(stored, meant, packing, is_asked_for, missing));
  for (std::optional<Scalar>* given : {&missing.valid_min, &missing.valid_max}) {
    if (*given && !were_unpacked) *given = AsMeant(**given, stored.dtype, meant);
  }
  if (missing.nan || !missing.fill_values.empty() || missing.valid_min || missing.valid_max) {
    return missing;
  }
  return std::nullopt;
}

absl::StatusOr<Array> Unpack(const StoredVariable& stored, const Packing& packing, Array array) {
  const auto [scale, offset] = packing;
  if (!scale && !offset) return array;
  const auto step = [&](std::string_view function, double number) {
    return ApplyStep(function, std::array{array, Array::Number(number)}, std::nullopt, "decode");
  };
  const DType wide = Promote(array.dtype(), DType::kFloat64);
  if (array.dtype() != wide) {
    TENFOLD_ASSIGN_OR_RETURN(array, ApplyStep("astype", std::array{array}, wide, "decode"));
  }
  if (scale.value_or(1) != 1) {
    TENFOLD_ASSIGN_OR_RETURN(array, step("multiply", *scale));
  }
  // Adding 0 changes only -0, which integers times a positive scale never give.
  if (!offset || (*offset == 0 && IsInteger(stored.dtype) && scale.value_or(1) > 0)) return array;
  return step("add", *offset);
}

absl::StatusOr<Array> Decoded(const StoredVariable& stored, bool is_asked_for) {
  const DType meant = MeantDType(stored);
  TENFOLD_ASSIGN_OR_RETURN(Array array, stored.read_as(meant));
  TENFOLD_ASSIGN_OR_RETURN(array, MaskNearRoundedFill(stored, array));
  Packing packing;
  TENFOLD_ASSIGN_OR_RETURN(packing.scale, PackingNumber(stored, "scale_factor"));
  TENFOLD_ASSIGN_OR_RETURN(packing.offset, PackingNumber(stored, "add_offset"));
  TENFOLD_ASSIGN_OR_RETURN(const auto missing, MissingOf(stored, meant, packing, is_asked_for));
  if (missing) {
    absl::StatusOr<Array> masked = WithMissing(array, *missing);
    if (!masked.ok()) {
      return Undecodable("its attributes for missing values are unusable: " +
                         CauseOf(masked.status()));
    }
    array = *std::move(masked);
  }
  // NetCDF has no bools, so xarray saves them as bytes with this attribute.
  if (stored.dtype == DType::kInt8 && Member(stored.attrs, "dtype") == "bool") {
    if (!missing) return stored.read_as(DType::kBool);
    return ApplyStep("not_equal", std::array{array, Array::Number(int64_t{0})}, std::nullopt,
                     "decode");
  }
  return Unpack(stored, packing, std::move(array));
}

}  // namespace

absl::StatusOr<Variable> MakeVariable(const StoredVariable& stored, std::optional<bool> decode) {
  if (!stored.logical_type.is_number()) decode = false;
  if (!decode && stored.zarr_fill && ToElement(*stored.zarr_fill, DType::kBool) == Element{}) {
    return absl::InvalidArgumentError(
        "it is ambiguous: its fill_value is 0, which xarray takes for missing, but which is also "
        "Zarr's default. Give decode=True if zeros are missing, or decode=False for the stored "
        "values");
  }
  Variable variable;
  TENFOLD_ASSIGN_OR_RETURN(variable.array, decode.value_or(true)
                                               ? Decoded(stored, decode.has_value())
                                               : stored.read_as(stored.dtype));
  if (std::ranges::any_of(stored.dims, [](const std::string& dim) { return !dim.empty(); })) {
    for (const std::string& dim : stored.dims) variable.dims.push_back(ValidUtf8(dim));
  }
  variable.attrs_json = DumpJson(stored.attrs);
  variable.chunks = stored.chunks;
  if (stored.logical_type.is_number() && variable.array.dtype() != stored.dtype) {
    variable.stored_dtype = NameOf(stored.dtype);
  }
  variable.logical_type = stored.logical_type;
  variable.units = TextOf(Member(stored.attrs, "units"));
  variable.calendar = TextOf(Member(stored.attrs, "calendar"));
  return variable;
}

absl::StatusOr<Variable> MakeTextVariable(StoredVariable stored, const Dims& shape,
                                          const std::string& name,
                                          std::function<absl::StatusOr<Texts>()> read) {
  TENFOLD_RETURN_IF_ERROR(CheckTextSize(ElementCount(shape), 0));
  stored.logical_type.texts = std::make_shared<const TextList>(TextList{
      ElementCount(shape), [name, read = std::move(read)] { return About(name, read()); }});
  stored.read_as = [&](DType /*dtype*/) { return Array(TextPositions(shape)); };
  return MakeVariable(stored, std::nullopt);
}

std::optional<Scalar> DefaultFill(DType dtype) {
  const int64_t unused_bits = 64 - 8 * SizeOf(dtype);
  const int64_t short_of_end = SizeOf(dtype) == 8 ? 1 : 0;
  if (KindOf(dtype) == DTypeKind::kSigned) return -(INT64_MAX >> unused_bits) + short_of_end;
  if (KindOf(dtype) == DTypeKind::kUnsigned) return (UINT64_MAX >> unused_bits) - short_of_end;
  if (dtype == DType::kFloat32 || dtype == DType::kFloat64) return 0x1.ep122;
  return std::nullopt;
}

void ListingBuilder::Add(const std::string& name, const std::vector<std::string>& dims,
                         const Json& attrs) {
  entries_.push_back({ValidUtf8(name), IsCoordinateVariable(name, dims)});
  NoteReferences(ParentName(name), attrs);
}

void ListingBuilder::NoteReferences(std::string_view group, const Json& attrs) {
  for (const char* attribute : kNamingAttributes) {
    std::istringstream names(TextOf(Member(attrs, attribute)));
    for (std::string name; names >> name;) {
      if (name.ends_with(':')) name.pop_back();
      referenced_.push_back(name.starts_with('/') ? name.substr(1) : JoinKey(group, name));
    }
  }
}

Listing ListingBuilder::Finish(const Json& attrs) && {
  NoteReferences("", attrs);
  std::ranges::sort(referenced_);
  std::ranges::sort(entries_, {}, &Listing::Entry::name);
  for (Listing::Entry& entry : entries_) {
    if (std::ranges::binary_search(referenced_, entry.name)) entry.is_coordinate = true;
  }
  return {std::move(entries_), DumpJson(attrs)};
}

}  // namespace tenfold::format
