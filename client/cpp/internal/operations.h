// The calls that carry tensors. Each works out how to send them within the server's limit on a
// message, which it learns only when the server has refused one.
#pragma once

#include <span>
#include <string>

#include "client/cpp/internal/connection.h"
#include "tenfold/client/request.h"
#include "tenfold/proto/result.h"
#include "tenfold/proto/rpc/buffer.h"
#include "tenfold/proto/rpc/status.h"

namespace tenfold::client_internal {

absl::StatusOr<ServerInfo> Describe(const Call& call);

// With a placement the outcome is a state.
absl::StatusOr<proto::Outcome> Reduce(const Call& call, const Reduction& reduction,
                                      const Placement* placement);
absl::StatusOr<proto::Outcome> Merge(const Call& call, std::span<const std::string> states,
                                     bool partial);

absl::StatusOr<Handle> Put(const Call& call, const TensorView& tensor);
absl::Status Delete(const Call& call, const Handle& handle);

absl::StatusOr<proto::Outcome> Jvp(const Call& call, const Reduction& reduction,
                                   const Operand& tangent, Ties ties);
absl::StatusOr<Tensor> Vjp(const Call& call, const Reduction& reduction, const Operand& cotangent,
                           Ties ties);

// Gives `send` the limit on a message. If that was wrong and `send` is refused, tries once more.
template <typename Send>
auto WithinMessageLimit(const Call& call, const Send& send) {
  const int64_t assumed = call.connection().max_message_bytes;
  auto reply = send(assumed);
  if (!absl::IsResourceExhausted(reply.status()) || RetryDelayOf(reply.status())) return reply;
  const absl::StatusOr<ServerInfo> server = Describe(call);
  if (!server.ok() || server->max_message_bytes == assumed) return reply;
  return send(server->max_message_bytes);
}

}  // namespace tenfold::client_internal
