// Errors are absl::Status values. One that a caller's input caused names the field at fault, by
// its path in the request ("spec.axes[1]"), so that the server can report it as a BadRequest.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tenfold {

// The message is "<field>: <cause>". A cause gives the value and what is allowed.
absl::Status FieldError(absl::StatusCode code, std::string_view field, std::string_view cause);

inline absl::Status InvalidField(std::string_view field, std::string_view cause) {
  return FieldError(absl::StatusCode::kInvalidArgument, field, cause);
}

// The field that FieldError recorded, if any.
std::optional<std::string> FieldOf(const absl::Status& status);

// The message, without the field that FieldError put before it.
std::string CauseOf(const absl::Status& status);

// A caller's text, fit for a message: in single quotes, escaped to ASCII, and cut short if long.
std::string Quoted(std::string_view text);

}  // namespace tenfold

#define TENFOLD_RETURN_IF_ERROR(...)                                         \
  do {                                                                       \
    if (absl::Status status_ = (__VA_ARGS__); !status_.ok()) return status_; \
  } while (false)

#define TENFOLD_JOIN_EXPANDED(a, b) a##b
#define TENFOLD_JOIN(a, b) TENFOLD_JOIN_EXPANDED(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TENFOLD_ASSIGN_OR_RETURN(target, ...)              \
  auto TENFOLD_JOIN(status_or_, __LINE__) = (__VA_ARGS__); \
  if (!TENFOLD_JOIN(status_or_, __LINE__).ok())            \
    return TENFOLD_JOIN(status_or_, __LINE__).status();    \
  target = *std::move(TENFOLD_JOIN(status_or_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
