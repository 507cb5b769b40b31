// gRPC calls that carry raw buffers, with the client's credentials, deadlines and retries.
// A Connection is thread-safe. A Call belongs to the thread that makes it.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <atomic>

#include "absl/functional/function_ref.h"
#include "client/cpp/internal/channel.h"

namespace tenfold::client_internal {

struct Connection {
  Channels channels;
  ClientOptions options;
  // The server's limit: its default, until Describe says otherwise.
  std::atomic<int64_t> max_message_bytes = int64_t{64} << 20;
};

struct Method {
  std::string path;
  bool pinned = false;  // Whether it goes to the replica that holds this client's tensors.

  static Method Named(const char* name, bool pinned = false) {
    return {std::string("/tenfold.v1.TenfoldService/") + name, pinned};
  }
};

// Gives the next message of a stream, or an invalid buffer after the last.
using MessageSource = absl::FunctionRef<absl::StatusOr<grpc::ByteBuffer>()>;
using MessageSink = absl::FunctionRef<absl::Status(const grpc::ByteBuffer&)>;

// One call of the client's API. All the gRPC calls that it makes share its deadline.
class Call {
 public:
  Call(Connection& connection, const CallOptions& options);

  [[nodiscard]] Connection& connection() const { return connection_; }
  [[nodiscard]] const CallOptions& options() const { return options_; }

  // Runs `attempt` until it ends in a way that no retry would change. `covered` says that gRPC's
  // policy already retries it on an unavailable replica.
  absl::Status Retrying(absl::FunctionRef<absl::Status()> attempt, bool covered = false) const;

  // With retries.
  absl::StatusOr<grpc::ByteBuffer> Unary(const Method& method,
                                         const grpc::ByteBuffer& request) const;

  // One attempt: sends every message, then reads every reply. No message exceeds `message_bytes`.
  absl::Status Stream(const Method& method, int64_t message_bytes, MessageSource next,
                      MessageSink receive) const;

 private:
  class Attempt;

  Connection& connection_;
  const CallOptions& options_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace tenfold::client_internal
