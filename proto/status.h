// Errors to and from google.rpc.Status, with its details. Thread-safe.
// For `payloads`, see tensor.h.
#pragma once

#include "tenfold/core/tensor/retry.h"
#include "tenfold/core/tensor/status.h"
#include "tenfold/proto/wire.h"
#include "tenfold/v1/errors.pb.h"

namespace tenfold::proto {

// FieldOf becomes BadRequest and RetryDelayOf becomes RetryInfo. A long message is cut short,
// because clients drop trailers of more than 8 KB.
v1::ErrorStatus EncodeStatus(const absl::Status& status, Payloads* payloads = nullptr);

// The reverse: FieldOf and RetryDelayOf work on the result.
absl::Status DecodeStatus(const v1::ErrorStatus& error, const Payloads* payloads = nullptr);

}  // namespace tenfold::proto
