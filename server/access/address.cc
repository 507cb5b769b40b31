#include "server/access/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <memory>

#include "absl/strings/numbers.h"

namespace tenfold::server {

absl::StatusOr<Address> ResolveAddress(const std::string& text, const char* flag) {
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
          ": the port is in use or not permitted, or the address is not this machine's");
}

}  // namespace tenfold::server
