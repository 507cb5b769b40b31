// Turns a target and a client's options into gRPC channels. Thread-safe.
#pragma once

#include <grpcpp/channel.h>

#include <memory>
#include <string>

#include "tenfold/client/options.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::client_internal {

// Each connects when it is first used.
struct Channels {
  std::shared_ptr<grpc::Channel> balanced;  // Takes the replicas in turn.
  std::shared_ptr<grpc::Channel> pinned;    // Stays with the first replica that it reaches.
};

absl::StatusOr<Channels> OpenChannels(const std::string& target, const ClientOptions& options);

}  // namespace tenfold::client_internal
