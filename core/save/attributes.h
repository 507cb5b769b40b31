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

// Those of the source that still hold for its array, and any that its times need.
absl::StatusOr<format::Json> InheritedAttributes(const OpenedArray& source);

// Whether values of this dtype have yet to be scaled as their attributes say.
bool IsStillPacked(const format::Json& attrs, DType dtype);

}  // namespace tenfold::save
