#include "tenfold/core/format/zarr_filters.h"

#include "tenfold/core/format/names.h"
#include "tenfold/core/format/zarr_types.h"

namespace tenfold::format {
namespace {

// The types that numcodecs calls `dtype` and `astype`.
absl::StatusOr<ZarrFilter> FilterWithTypes(const Json& options, codec::StoredType given) {
  ZarrFilter filter{given};
  if (const Json& dtype = Member(options, "dtype"); !dtype.is_null()) {
    TENFOLD_ASSIGN_OR_RETURN(filter.decoded, ParseType(dtype));
  }
  filter.encoded = filter.decoded;
  if (const Json& astype = Member(options, "astype"); !astype.is_null()) {
    TENFOLD_ASSIGN_OR_RETURN(filter.encoded, ParseType(astype));
  }
  return filter;
}

absl::StatusOr<double> FilterNumber(const Json& options, const char* name) {
  const Json& value = Member(options, name);
  if (!value.is_number()) return BadMember(name, value);
  return value.get<double>();
}

// It is written as a fill value is.
absl::StatusOr<Element> FilterElement(const Json& options, const char* name, int otherwise,
                                      DType dtype) {
  const Json& value = Member(options, name);
  const absl::StatusOr<Element> element =
      ParseFill(value.is_null() ? Json(otherwise) : value, dtype);
  return element.ok() ? element : BadMember(name, value);
}

}  // namespace

bool IsZarrFilter(std::string_view name) {
  return name == "delta" || name == "bitround" || name == "quantize" ||
         name == "fixedscaleoffset" || name == "scale_offset";
}

absl::StatusOr<std::optional<ZarrFilter>> ParseZarrFilter(std::string_view name,
                                                          const Json& options,
                                                          codec::StoredType given) {
  // It only cleared low bits when it was written.
  if (name == "bitround") return std::nullopt;
  TENFOLD_ASSIGN_OR_RETURN(ZarrFilter filter,
                           FilterWithTypes(name == "scale_offset" ? Json() : options, given));
  if (name == "delta") {
    filter.make = codec::Delta;
    filter.is_elementwise = false;
    return filter;
  }
  for (const DType dtype : {filter.decoded.dtype, filter.encoded.dtype}) {
    if (IsComplex(dtype) || dtype == DType::kBool) {
      return Unsupported("the codec " + Quoted(name) + " on " + std::string(NameOf(dtype)));
    }
  }
  if (name == "quantize") {
    const bool changes_type = filter.decoded.dtype != filter.encoded.dtype ||
                              filter.decoded.big_endian != filter.encoded.big_endian;
    if (!changes_type) return std::nullopt;
    filter.make = codec::Quantize;
  } else if (name == "fixedscaleoffset") {
    TENFOLD_ASSIGN_OR_RETURN(const double scale, FilterNumber(options, "scale"));
    TENFOLD_ASSIGN_OR_RETURN(const double offset, FilterNumber(options, "offset"));
    if (scale == 0) return BadMember("scale", Member(options, "scale"));
    filter.make = [=](codec::StoredType decoded, codec::StoredType encoded) {
      return codec::FixedScaleOffset(decoded, encoded, scale, offset);
    };
  } else {
    TENFOLD_ASSIGN_OR_RETURN(const Element scale, FilterElement(options, "scale", 1, given.dtype));
    TENFOLD_ASSIGN_OR_RETURN(const Element offset,
                             FilterElement(options, "offset", 0, given.dtype));
    if (scale == Element{}) return BadMember("scale", Member(options, "scale"));
    filter.make = [=](codec::StoredType decoded, codec::StoredType encoded) {
      return codec::ScaleOffset(decoded, encoded, scale, offset);
    };
  }
  return filter;
}

}  // namespace tenfold::format
