#include "tenfold/core/save/attributes.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/source/file_coordinates.h"

namespace tenfold::save {
namespace {

using format::Json;

constexpr size_t kMaxNameBytes = 255;
// Those that say how the stored values are decoded.
constexpr auto kDecodingAttributes =
    std::to_array<std::string_view>({"_FillValue", "missing_value", "valid_min", "valid_max",
                                     "valid_range", "scale_factor", "add_offset", "nodata"});
constexpr auto kNetcdfOwnAttributes =
    std::to_array<std::string_view>({"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST",
                                     "_NCProperties", "_Netcdf4Dimid", "_Netcdf4Coordinates"});

bool IsPathPart(const std::string& name) {
  const auto is_refused = [](char letter) {
    return letter == '/' || letter == '\\' || absl::ascii_iscntrl(letter);
  };
  return !name.empty() && name.size() <= kMaxNameBytes && std::ranges::none_of(name, is_refused);
}

bool IsNetcdfName(const std::string& name) {
  return IsPathPart(name) && !name.ends_with(' ') &&
         (absl::ascii_isalnum(name[0]) || name[0] == '_' || !absl::ascii_isascii(name[0]));
}

absl::Status AddTimeUnits(const LogicalType& type, Json& attrs) {
  const source::Units units = source::UnitsOf(format::Variable{.logical_type = type});
  if (units.text == type.name() || type.unit == "W") {
    return InvalidField(
        "node", "CF has no unit for " + type.name() + "; its units run from days to nanoseconds");
  }
  attrs["units"] = units.text;
  if (!units.calendar.empty()) attrs["calendar"] = units.calendar;
  // Only this tells xarray that it is a duration. Its coarsest unit is the second.
  if (type.kind == LogicalType::Kind::kTimedelta)
    attrs["dtype"] = type.unit.ends_with('s') ? type.name() : "timedelta64[s]";
  return absl::OkStatus();
}

// As a GeoTIFF does whose bands have scales of their own.
bool PacksEachBand(const Json& attrs) {
  return attrs.contains("scales") && attrs.contains("offsets");
}

bool DeclaresPacking(const Json& attrs) {
  return attrs.contains("scale_factor") || attrs.contains("add_offset") || PacksEachBand(attrs);
}

}  // namespace

bool DecodesValues(std::string_view attribute) {
  constexpr auto kOthers =
      std::to_array<std::string_view>({"scales", "offsets", "_Unsigned", "dtype"});
  return std::ranges::count(kDecodingAttributes, attribute) > 0 ||
         std::ranges::count(kOthers, attribute) > 0;
}

// Unpacked values are float64.
bool IsStillPacked(const Json& attrs, DType dtype) {
  return DeclaresPacking(attrs) && RealPartOf(dtype) != DType::kFloat64;
}

absl::Status CheckName(const std::string& name, Format format, std::string_view field) {
  if (format == Format::kNetcdf && !IsNetcdfName(name)) {
    return InvalidField(
        field,
        Quoted(name) +
            " is no NetCDF name, which starts with a letter, a digit or '_', ends in no space, "
            "and has up to 255 bytes and no slash or control character");
  }
  if (format == Format::kZarr && (!IsPathPart(name) || name.starts_with('.') ||
                                  name.starts_with("__") || name == "zarr.json")) {
    return InvalidField(
        field,
        Quoted(name) +
            " is no name for Zarr, which is not 'zarr.json', starts with neither '.' nor '__', "
            "and has 1 to 255 bytes and no slash or control character");
  }
  return absl::OkStatus();
}

absl::Status AddAttributes(const std::string& attrs_json, Format format, Json& attrs) {
  const absl::StatusOr<Json> given =
      attrs_json.empty() ? Json::object() : format::ParseJson(attrs_json);
  if (!given.ok()) return InvalidField("attrs_json", CauseOf(given.status()));
  if (!given->is_object()) return InvalidField("attrs_json", "it is no JSON object");
  if (format == Format::kNpy && !given->empty())
    return InvalidField("attrs_json", "a .npy file has no attributes");
  for (const auto& entry : given->items()) {
    attrs[entry.key()] = entry.value();
    if (entry.value().is_null()) attrs.erase(entry.key());
  }
  for (const auto& entry : attrs.items()) {
    if (format != Format::kNetcdf) break;
    TENFOLD_RETURN_IF_ERROR(CheckName(entry.key(), format, "attrs_json"));
    if (std::ranges::count(kNetcdfOwnAttributes, entry.key()) > 0) {
      return InvalidField("attrs_json",
                          "NetCDF keeps the attribute " + Quoted(entry.key()) + " for itself");
    }
  }
  return absl::OkStatus();
}

void RoundValueAttributes(DType dtype, Json& attrs) {
  if (!IsFloat(dtype)) return;
  for (const char* name : {"missing_value", "valid_min", "valid_max", "valid_range"}) {
    if (!attrs.contains(name)) continue;
    for (Json& item : attrs[name]) {
      const std::optional<Scalar> number = item.is_number() ? format::NumberOf(item) : std::nullopt;
      const std::optional<Element> element = number ? ToElement(*number, dtype) : std::nullopt;
      if (element) item = format::JsonOf(LoadScalar(dtype, element->data()));
    }
  }
}

Json AttributesThatHold(const std::string& attrs_json, DType dtype, bool may_miss, bool is_number) {
  const Json all =
      attrs_json.empty() ? Json::object() : format::ParseJson(attrs_json).value_or(Json::object());
  // Decoded fills are missing. Stored values keep what decodes them.
  const bool is_decoded = DeclaresPacking(all) ? !IsStillPacked(all, dtype) : may_miss;
  const auto still_holds = [&](const std::string& name) {
    if ((name == "scales" || name == "offsets") && PacksEachBand(all)) return !is_decoded;
    if (std::ranges::count(kDecodingAttributes, name) > 0) return !is_decoded && is_number;
    if (name == "_Unsigned") return !is_decoded && KindOf(dtype) == DTypeKind::kSigned;
    // These describe the whole of the old file, or name its other variables.
    return !name.starts_with('_') && name != "actual_range" &&
           std::ranges::count(format::kNamingAttributes, name) == 0;
  };
  Json attrs = Json::object();
  for (const auto& entry : all.items()) {
    if (still_holds(entry.key())) attrs[entry.key()] = entry.value();
  }
  if (dtype == DType::kBool) attrs.erase("dtype");
  return attrs;
}

absl::StatusOr<Json> InheritedAttributes(const OpenedArray& source) {
  Json attrs = AttributesThatHold(source.attrs_json, source.array.dtype(), source.array.may_miss(),
                                  source.logical_type.is_number());
  if (source.logical_type.is_time())
    TENFOLD_RETURN_IF_ERROR(AddTimeUnits(source.logical_type, attrs));
  return attrs;
}

}  // namespace tenfold::save
