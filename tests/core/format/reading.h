// Reads variables whole, as text that a test can compare.
#pragma once

#include <gmock/gmock.h>

#include "tenfold/core/engine/reduce.h"
#include "tests/core/base/checks.h"
#include "tests/core/format/memory_store.h"

namespace tenfold::format {

using absl::StatusCode;

// "1 2 _ 4", where the third is missing.
inline absl::StatusOr<std::string> Values(const Array& array, const Context& context = {}) {
  TENFOLD_ASSIGN_OR_RETURN(const Result result, Read(array, context));
  const Tensor& values = result.outputs[0].values;
  std::string text;
  for (int64_t index = 0; index < values.size(); ++index) {
    const bool is_missing = result.missing && result.missing->DoubleAt(index) != 0;
    text += (index == 0 ? "" : " ") + (is_missing ? "_" : FormatScalar(values.ScalarAt(index)));
  }
  return text;
}

inline absl::StatusOr<std::string> Values(const SharedContainer& container, std::string_view name,
                                          std::optional<bool> decode = std::nullopt) {
  TENFOLD_ASSIGN_OR_RETURN(const Variable variable, container->Open(name, decode));
  return Values(variable.array);
}

inline std::string OrError(const absl::StatusOr<std::string>& values) {
  return values.ok() ? *values : values.status().ToString();
}

// "a b*", where the second is a coordinate.
inline std::string Names(const SharedContainer& container) {
  const absl::StatusOr<Listing> listing = container->List();
  if (!listing.ok()) return listing.status().ToString();
  std::string text;
  for (const Listing::Entry& entry : listing->entries) {
    text += (text.empty() ? "" : " ") + entry.name + (entry.is_coordinate ? "*" : "");
  }
  return text;
}

template <typename T>
std::string Packed(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace tenfold::format
