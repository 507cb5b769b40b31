#include "server/web/errors.h"

#include "tenfold/core/tensor/retry.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::web {

int HttpCodeOf(const absl::Status& error) {
  using enum absl::StatusCode;
  if (FieldOf(error) == "url") return 414;
  if (FieldOf(error) == "method") return 405;
  switch (error.code()) {
    case kInvalidArgument:
    case kOutOfRange:
    case kFailedPrecondition:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kAborted:
      return 409;
    case kResourceExhausted:  // Without a hint, the query is too large however long it waits.
      return RetryDelayOf(error) ? 429 : 400;
    case kUnimplemented:
      return 501;
    case kUnavailable:
    case kCancelled:
      return 503;
    case kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

Body ErrorBody(const absl::Status& error) {
  Body body;
  body.Add(R"({"error":{"code":)");
  body.AddQuoted(absl::StatusCodeToString(error.code()));
  body.Add(R"(,"message":)");
  body.AddQuoted(std::string(error.message()));
  if (const std::optional<std::string> field = FieldOf(error)) {
    body.Add(R"(,"field":)");
    body.AddQuoted(*field);
  }
  body.Add("}}\n");
  return body;
}

}  // namespace tenfold::web
