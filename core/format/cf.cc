#include "tenfold/core/format/cf.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "absl/strings/match.h"

namespace tenfold::format {
namespace {

DType MeantDType(const StoredVariable& stored) {
  if (!absl::EqualsIgnoreCase(TextOf(Member(stored.attrs, "_Unsigned")), "true") &&
      Member(stored.attrs, "_Unsigned") != true) {
    return stored.dtype;
  }
  if (KindOf(stored.dtype) != DTypeKind::kSigned) return stored.dtype;
  return *DTypeNamed("u" + std::string(NameOf(stored.dtype)));
}

// An attribute's numbers. Other items can match no element, and are left out.
std::vector<Scalar> AttributeNumbers(const StoredVariable& stored, const char* name) {
  const Json& value = Member(stored.attrs, name);
  std::vector<Scalar> numbers;
  for (const Json& item : value) {  // A single value is its own item.
    if (const std::optional<Scalar> number = NumberOf(item)) numbers.push_back(*number);
  }
  return numbers;
}

// A value of the stored type, as its bits are meant. Any other number is itself.
Scalar AsMeant(const Scalar& value, DType stored, DType meant) {
  const std::optional<Element> element = stored == meant ? std::nullopt : ToElement(value, stored);
  return element ? LoadScalar(meant, element->data()) : value;
}

std::vector<Scalar> FillValues(const StoredVariable& stored) {
  std::vector<Scalar> fills;
  for (const char* name : {"_FillValue", "missing_value"}) {
    std::vector<Scalar> numbers = AttributeNumbers(stored, name);
    if (IsComplex(stored.dtype) && numbers.size() == 2) {
      numbers = {std::complex<double>(ToDouble(numbers[0]), ToDouble(numbers[1]))};
    }
    fills.insert(fills.end(), numbers.begin(), numbers.end());
  }
  if (stored.zarr_fill) fills.push_back(*stored.zarr_fill);
  if (stored.is_netcdf && !stored.attrs.contains("_FillValue") && SizeOf(stored.dtype) > 1) {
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

absl::StatusOr<std::optional<MissingSpec>> MissingOf(const StoredVariable& stored, DType meant,
                                                     const Packing& packing, bool is_asked_for) {
  MissingSpec missing;
  for (const Scalar& given : FillValues(stored)) {
    const Scalar fill = AsMeant(given, stored.dtype, meant);
    if (IsNan(fill)) {
      missing.nan = !IsInteger(meant);
    } else if (ToElement(fill, meant) &&
               std::ranges::find(missing.fill_values, fill) == missing.fill_values.end()) {
      missing.fill_values.push_back(fill);
    }
  }
  const std::vector<Scalar> range = AttributeNumbers(stored, "valid_range");
  const auto bound = [&](const char* name, size_t end) -> std::optional<Scalar> {
    const std::vector<Scalar> given =
        range.size() == 2 ? std::vector{range[end]} : AttributeNumbers(stored, name);
    if (given.size() != 1 || IsNan(given[0]) || IsComplex(meant)) return std::nullopt;
    return given[0];
  };
  missing.valid_min = bound("valid_min", 0);
  missing.valid_max = bound("valid_max", 1);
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
  return Unpack(stored, packing, std::move(array));
}

}  // namespace

absl::StatusOr<Variable> MakeVariable(const StoredVariable& stored, std::optional<bool> decode) {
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
  variable.units = TextOf(Member(stored.attrs, "units"));
  variable.calendar = TextOf(Member(stored.attrs, "calendar"));
  return variable;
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
  entries_.push_back(
      {ValidUtf8(name), dims.size() == 1 && !name.empty() && dims[0] == BaseName(name)});
  NoteReferences(ParentName(name), attrs);
}

void ListingBuilder::NoteReferences(std::string_view group, const Json& attrs) {
  for (const char* attribute : {"coordinates", "bounds", "climatology", "grid_mapping"}) {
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
