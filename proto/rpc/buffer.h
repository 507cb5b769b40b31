// Messages to and from gRPC's buffers, without copying their payloads. See wire.h. Thread-safe.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "tenfold/proto/metadata.h"
#include "tenfold/proto/wire.h"

namespace tenfold::proto {

// It keeps the buffer's slices alive.
WireBytes FromBuffer(const grpc::ByteBuffer& buffer);

inline absl::StatusOr<Payloads> SplitMessage(const grpc::ByteBuffer& buffer,
                                             google::protobuf::Message& message,
                                             const SplitOptions& options = {}) {
  return SplitMessage(FromBuffer(buffer), message, options);
}

// JoinPieces, as a buffer. gRPC holds a payload for as long as it needs it, which may be past the
// end of the call.
absl::StatusOr<grpc::ByteBuffer> JoinMessage(const google::protobuf::Message& message,
                                             const Payloads& payloads);

// Serializes an ordinary message, whose `bytes` fields hold their content.
grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

}  // namespace tenfold::proto
