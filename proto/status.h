// Errors to and from gRPC statuses with google.rpc details. Thread-safe.
#pragma once

#include <grpcpp/support/status.h>

#include <chrono>
#include <optional>

#include "tenfold/core/tensor/status.h"

namespace tenfold::proto {

// Marks an error as one that may pass if the call is made again after `delay`.
absl::Status WithRetryDelay(absl::Status status, std::chrono::milliseconds delay);
std::optional<std::chrono::milliseconds> RetryDelayOf(const absl::Status& status);

// FieldOf becomes BadRequest and RetryDelayOf becomes RetryInfo. A long message is cut short,
// because clients drop trailers of more than 8 KB.
grpc::Status ToGrpcStatus(const absl::Status& status);

// The reverse: FieldOf and RetryDelayOf work on the result.
absl::Status FromGrpcStatus(const grpc::Status& status);

}  // namespace tenfold::proto
