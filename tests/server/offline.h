// Makes a call with no socket, thread or timer, for fuzzers and tests. Link tenfold::admission,
// tenfold::catalog and tenfold::rpc.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/admission/backend.h"
#include "server/catalog/catalog.h"
#include "server/methods/handler.h"
#include "tenfold/proto/rpc/buffer.h"

namespace tenfold::testing {

// Gives `messages` to the method at `path` and closes the stream; a unary method gets only the
// first. Returns the replies. Precondition: the method exists.
inline absl::StatusOr<std::vector<grpc::ByteBuffer>> CallOffline(
    server::Backend& backend, std::string_view path, std::span<const grpc::ByteBuffer> messages) {
  const server::Method& method = *server::FindMethod(path);
  if (method.kind == server::MethodKind::kUnary && !messages.empty()) messages = messages.first(1);
  server::MemoryAccount memory(backend.budget);
  std::vector<grpc::ByteBuffer> replies;
  const auto send = [&](const proto::Parcel& reply) {
    TENFOLD_ASSIGN_OR_RETURN(replies.emplace_back(),
                             proto::JoinMessage(*reply.message, reply.payloads));
    return absl::OkStatus();
  };
  server::CallScope scope(backend.resources, memory, absl::OkStatus, send);
  const std::unique_ptr<server::Handler> handler = method.make_handler(scope);
  const auto run = [&](absl::StatusOr<server::Step> step) {
    for (; step.ok() && step->run; step = scope.Run(*step)) {
      TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(step->memory));
    }
    return step.status();
  };
  for (const grpc::ByteBuffer& message : messages)
    TENFOLD_RETURN_IF_ERROR(run(handler->Receive(proto::FromBuffer(message))));
  TENFOLD_RETURN_IF_ERROR(run(handler->Close()));
  return replies;
}

}  // namespace tenfold::testing
