// Errors to and from gRPC statuses, with the details that EncodeStatus gives. Thread-safe.
#pragma once

#include <grpcpp/support/status.h>

#include "tenfold/proto/status.h"

namespace tenfold::proto {

grpc::Status ToGrpcStatus(const absl::Status& status);
absl::Status FromGrpcStatus(const grpc::Status& status);

}  // namespace tenfold::proto
