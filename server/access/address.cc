#include "server/access/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/un.h>

#include <filesystem>
#include <memory>

#include "absl/strings/numbers.h"
#include "tenfold/core/io/file.h"

namespace tenfold::server {
namespace {

// gRPC would remove any socket at the path, even another server's.
absl::StatusOr<Address> ResolveSocket(std::string path, const char* flag) {
  if (path.starts_with("///")) path.erase(0, 2);
  sockaddr_un name{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof name.sun_path || path.starts_with("//") ||
      path.find_first_of("%?#") != std::string::npos) {
    return InvalidField(flag, Quoted(path) + " is not a socket's path: 1 to 107 bytes, with no " +
                                  "'%', '?' or '#', which gRPC would take for parts of a URI");
  }
  path.copy(name.sun_path, path.size());
  Address address{.is_loopback = true, .socket_path = path};
  std::error_code absent;
  const std::filesystem::file_status file = std::filesystem::symlink_status(path, absent);
  if (!exists(file)) return address;
  if (!is_socket(file)) return InvalidField(flag, Quoted(path) + " exists and is not a socket");
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const bool failed = connect(probe.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0;
  if (failed && errno == ECONNREFUSED) return address;
  return CannotListen(flag, address);
}

}  // namespace

absl::StatusOr<Address> ResolveAddress(const std::string& text, const char* flag) {
  if (text.starts_with("unix:")) return ResolveSocket(text.substr(5), flag);
  Address address;
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0 ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return InvalidField(flag,
                        Quoted(text) + " is not HOST:PORT, such as 127.0.0.1:50051 or [::]:50051");
  }
  std::string host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &first); error != 0) {
    return InvalidField(flag, "cannot resolve " + Quoted(host) + ": " + gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;

  char numeric[NI_MAXHOST] = {};
  getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric, sizeof numeric, nullptr, 0,
              NI_NUMERICHOST);
  address.host = chosen->ai_family == AF_INET ? numeric : "[" + std::string(numeric) + "]";
  address.is_loopback = address.host.starts_with("127.") || address.host == "[::1]";
  return address;
}

absl::Status CannotListen(const char* flag, const Address& address) {
  return FieldError(
      absl::StatusCode::kUnavailable, flag,
      "cannot listen on " + address.ToString() +
          ": it is in use or not permitted, or this machine has no such address or folder");
}

}  // namespace tenfold::server
