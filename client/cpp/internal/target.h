// Turns what a caller names as the server into a gRPC target. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/tensor/status.h"

namespace tenfold::client_internal {

struct Target {
  std::string uri;
  // For a list of replicas, whose URI has only addresses: the name in their certificates.
  std::string server_name;

  [[nodiscard]] bool IsLocal() const;
  [[nodiscard]] bool IsList() const { return !server_name.empty(); }
};

// Takes HOST, HOST:PORT, a gRPC URI, or several HOST:PORT with commas, whose names it looks up.
absl::StatusOr<Target> ParseTarget(const std::string& text);

}  // namespace tenfold::client_internal
