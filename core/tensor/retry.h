// Errors that may pass if the call is made again. Thread-safe.
#pragma once

#include <chrono>
#include <optional>

#include "absl/status/status.h"

namespace tenfold {

absl::Status WithRetryDelay(absl::Status status, std::chrono::milliseconds delay);
std::optional<std::chrono::milliseconds> RetryDelayOf(const absl::Status& status);

}  // namespace tenfold
