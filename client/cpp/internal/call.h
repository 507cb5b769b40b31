// One call of the client's API, with its deadline and its retries. A Connection is thread-safe. A
// Call belongs to the thread that makes it.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "client/cpp/internal/link.h"

namespace tenfold::client_internal {

struct Connection {
  std::unique_ptr<Link> link;
  ClientOptions options;
  // The server's limit: its default, until Describe says otherwise.
  std::atomic<int64_t> max_message_bytes = int64_t{64} << 20;
};

class Call {
 public:
  Call(Connection& connection, const CallOptions& options);

  [[nodiscard]] Connection& connection() const { return connection_; }
  [[nodiscard]] Link& link() const { return *connection_.link; }
  [[nodiscard]] const CallOptions& options() const { return options_; }

  // Absent without a deadline. All that the call does shares it.
  [[nodiscard]] std::optional<std::chrono::nanoseconds> TimeLeft() const;
  // An error once the call has been cancelled or its deadline has passed. Thread-safe.
  [[nodiscard]] absl::Status CheckAlive() const;

  // Runs `attempt` until it ends in a way that no retry would change.
  absl::Status Retrying(absl::FunctionRef<absl::Status()> attempt) const;

  // Link::Unary, with retries.
  absl::StatusOr<proto::Payloads> Unary(const Method& method,
                                        const google::protobuf::Message& request,
                                        const proto::Payloads& payloads,
                                        google::protobuf::Message& reply) const;

 private:
  Connection& connection_;
  const CallOptions& options_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace tenfold::client_internal
