// Messages to and from gRPC's buffers, without copying their payloads.
//
// A payload is the content of a `bytes` field. In a message that SplitMessage filled or JoinMessage
// will send, such a field holds only a short reference into a Payloads table. Protobuf therefore
// never sees the bulk, and its own rules for repeated, merged and oneof fields still apply.
// The functions are thread-safe.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <limits>
#include <string>

#include "absl/container/inlined_vector.h"
#include "google/protobuf/message.h"
#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::proto {

// Call metadata: an upper bound on the size of each request message, in decimal. The server then
// sets aside that much for reading one, in place of its largest message size.
inline constexpr char kMessageBytesKey[] = "tenfold-message-bytes";
// Call metadata, in both directions: the name of the call in the server's log.
inline constexpr char kRequestIdKey[] = "x-request-id";
// A trailer: the delay of a retryable refusal, in the form that gRPC's retry policy follows.
inline constexpr char kRetryPushbackKey[] = "grpc-retry-pushback-ms";

class Payloads {
 public:
  // Returns what to set the `bytes` field to.
  std::string Add(SharedBytes bytes);

  // What a `bytes` field refers to; never null. Precondition: it is empty or came from this table.
  [[nodiscard]] SharedBytes Get(const std::string& reference) const;

 private:
  absl::InlinedVector<SharedBytes, 2> sources_;
};

// Serializes `message`, whose `bytes` fields all refer to `payloads`. A payload that is one piece
// of memory is not copied: gRPC holds its SharedBytes for as long as it needs it, which may be
// past the end of the call. Other payloads are copied, and only that can fail.
absl::StatusOr<grpc::ByteBuffer> JoinMessage(const google::protobuf::Message& message,
                                             const Payloads& payloads);

// Serializes an ordinary message, whose `bytes` fields hold their content.
grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

struct SplitOptions {
  // The most that the message may hold besides its payloads.
  int64_t max_metadata_bytes = std::numeric_limits<int32_t>::max();
  // Otherwise they are dropped.
  bool refuse_unknown_fields = false;
};

// Parses `buffer` into `message`. The payloads are read in place and keep the buffer's slices
// alive. A malformed message is INVALID_ARGUMENT. Too much metadata is RESOURCE_EXHAUSTED, and is
// found before any is parsed.
absl::StatusOr<Payloads> SplitMessage(const grpc::ByteBuffer& buffer,
                                      google::protobuf::Message& message,
                                      const SplitOptions& options = {});

}  // namespace tenfold::proto
