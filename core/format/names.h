// The names of arrays, and errors that hold them. Thread-safe.
#pragma once

#include <string>
#include <string_view>

#include "tenfold/core/tensor/layout.h"

namespace tenfold::format {

// The last part of a path, and what comes before its '/'.
std::string_view BaseName(std::string_view path);
std::string_view ParentName(std::string_view path);

// The same code, with "<subject>: " before the message.
absl::Status About(std::string_view subject, const absl::Status& status);
template <typename T>
absl::StatusOr<T> About(std::string_view subject, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return About(subject, result.status());
}

// "'t2m' in 'era5.nc'". Only the last part of the key is shown, since the rest may be private.
std::string DescribeArray(std::string_view name, std::string_view key);

absl::Status NoSuchArray(std::string_view name);
// `what` is such as "the codec 'zfpy'".
absl::Status Unsupported(std::string_view what);
// CheckShape, for a shape that a file gave.
absl::Status CheckStoredShape(const Dims& shape);

}  // namespace tenfold::format
