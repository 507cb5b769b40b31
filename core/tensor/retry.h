// Errors that may pass if the call is made again. Thread-safe.
#pragma once

#include <chrono>
#include <optional>

#include "absl/status/status.h"

namespace tenfold {

absl::Status WithRetryDelay(absl::Status status, std::chrono::milliseconds delay);
std::optional<std::chrono::milliseconds> RetryDelayOf(const absl::Status& status);

// Whether an error in opening or reading an array says nothing about that array.
inline bool IsPassing(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsAborted(status) || absl::IsCancelled(status) ||
         absl::IsDeadlineExceeded(status) || absl::IsResourceExhausted(status);
}

}  // namespace tenfold
