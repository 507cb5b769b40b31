// Errors as HTTP has them. Thread-safe.
#pragma once

#include "absl/status/status.h"
#include "server/web/body.h"

namespace tenfold::web {

int HttpCodeOf(const absl::Status& error);

// {"error": {"code": "INVALID_ARGUMENT", "message": ..., "field": ...}}
Body ErrorBody(const absl::Status& error);

}  // namespace tenfold::web
