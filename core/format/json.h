// JSON as Python reads and writes it, with NaN, Infinity and -Infinity. Attributes of every format
// are held so. Thread-safe.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tenfold/core/tensor/scalar.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::format {

using Json = nlohmann::json;

// DATA_LOSS if it is malformed or nested too deeply.
absl::StatusOr<Json> ParseJson(std::string_view text);
std::string DumpJson(const Json& value);

// Null if `object` is no object, or has no such member.
const Json& Member(const Json& object, const char* key);
// Empty unless it is a string.
std::string TextOf(const Json& value);
// Fit for a message.
std::string Shown(const Json& value);

// A number, a bool, or text such as "NaN" or "-999".
std::optional<Scalar> NumberOf(const Json& value);
// A complex number is the list of its parts.
Json JsonOf(const Scalar& value);
// Little-endian elements: a list, unless there is just one.
Json JsonOfElements(DType dtype, std::span<const std::byte> elements);

// With U+FFFD for what is not UTF-8.
std::string ValidUtf8(std::string_view text);

}  // namespace tenfold::format
