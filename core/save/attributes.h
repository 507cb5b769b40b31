// The names and attributes that a file may have, and which of a source's attributes it keeps.
#pragma once

#include "tenfold/core/format/json.h"
#include "tenfold/core/save/request.h"

namespace tenfold::save {

// Of a variable or a dimension.
absl::Status CheckName(const std::string& name, Format format, std::string_view field);

// Adds those of a JSON object, which may be empty text. A null removes one. Errors name
// "attrs_json".
absl::Status AddAttributes(const std::string& attrs_json, Format format, format::Json& attrs);

// Those of a file's variable that still hold for values of it, which may have been decoded.
format::Json AttributesThatHold(const std::string& attrs_json, DType dtype, bool may_miss,
                                bool is_number);

// Those that hold for the source's array, and any that its times need.
absl::StatusOr<format::Json> InheritedAttributes(const OpenedArray& source);

// Readers compare `missing_value` and the valid range with the stored values, so those of floats
// are rounded as the values were.
void RoundValueAttributes(DType dtype, format::Json& attrs);

// Whether values of this dtype have yet to be scaled as their attributes say.
bool IsStillPacked(const format::Json& attrs, DType dtype);

// Whether a reader needs the attribute to know what the stored values mean.
bool DecodesValues(std::string_view attribute);

}  // namespace tenfold::save
