// Makes a call with no socket, thread or timer, for fuzzers and tests. Link tenfold::handlers.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/methods/handler.h"

namespace tenfold::testing {

// Gives `messages` to the method at `path` and closes the stream; a unary method gets only the
// first. Returns the replies. Precondition: the method exists.
inline absl::StatusOr<std::vector<grpc::ByteBuffer>> CallOffline(
    server::Backend& backend, std::string_view path, std::span<const grpc::ByteBuffer> messages) {
  const server::Method& method = *server::FindMethod(path);
  if (method.kind == server::MethodKind::kUnary && !messages.empty()) messages = messages.first(1);
  server::CallScope scope(backend, [] { return absl::OkStatus(); });
  const std::unique_ptr<server::Handler> handler = method.make_handler(scope);
  const auto run = [&](absl::StatusOr<server::Step> step) {
    for (; step.ok() && step->run; step = scope.Run(*step)) {
      TENFOLD_RETURN_IF_ERROR(scope.memory.GrowNow(step->memory));
    }
    return step.status();
  };
  for (const grpc::ByteBuffer& message : messages)
    TENFOLD_RETURN_IF_ERROR(run(handler->Receive(message)));
  TENFOLD_RETURN_IF_ERROR(run(handler->Close()));
  return std::move(scope.replies);
}

}  // namespace tenfold::testing
