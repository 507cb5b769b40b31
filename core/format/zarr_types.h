// The type and the fill value in a Zarr array's metadata. Errors are as in zarr_metadata.h.
// Thread-safe.
#pragma once

#include "tenfold/core/format/zarr_metadata.h"

namespace tenfold::format {

absl::Status BadMember(const char* name, const Json& value);
// Zarr 3 names a type, a codec, a grid and so on by a string, or by an object with a configuration.
std::string ExtensionName(const Json& value);

// A type of numbers: a name such as "float32", or NumPy's code, such as "<f4".
absl::StatusOr<codec::StoredType> ParseType(const Json& value);
// The type of objects that this codec writes, if they are text.
std::optional<LogicalType> VariableTextType(const std::string& codec);

// These set the array's type, from a whole .zarray and from a `data_type`.
absl::Status ParseZarr2Type(const Json& metadata, ZarrArray& array);
absl::Status ParseZarr3Type(const Json& type, ZarrArray& array);
// Null is 0.
absl::StatusOr<Element> ParseFill(const Json& value, DType dtype);
// Precondition: the array's type is set.
absl::Status ParseArrayFill(const Json& value, ZarrArray& array);

}  // namespace tenfold::format
