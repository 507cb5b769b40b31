// Addresses to listen on. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/tensor/status.h"

namespace tenfold::server {

struct Address {
  std::string host;  // Numeric; an IPv6 address is in brackets.
  int port = 0;
  bool is_loopback = false;
  std::string socket_path;  // Of a Unix socket, in place of a host and port.

  [[nodiscard]] std::string ToString() const {
    return socket_path.empty() ? host + ":" + std::to_string(port) : "unix:" + socket_path;
  }
};

// Resolves HOST:PORT to one address, IPv4 if there is a choice, so that the address that is checked
// is the one that is bound. For unix:PATH it checks that the path is free, or holds a socket that
// nothing listens on. Errors name `flag`.
absl::StatusOr<Address> ResolveAddress(const std::string& text, const char* flag);

absl::Status CannotListen(const char* flag, const Address& address);

}  // namespace tenfold::server
