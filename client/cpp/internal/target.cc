#include "client/cpp/internal/target.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace tenfold::client_internal {
namespace {

struct Replica {
  std::string host;
  int port = 0;
};

absl::Status NotAnAddress(const std::string& text) {
  return InvalidField("target", Quoted(text) + " is not HOST:PORT");
}

absl::StatusOr<Replica> ParseReplica(absl::string_view entry) {
  const std::string text(absl::StripAsciiWhitespace(entry));
  const size_t colon = text.rfind(':');
  Replica replica{
      std::string(absl::StripSuffix(absl::StripPrefix(text.substr(0, colon), "["), "]"))};
  const bool valid = colon != std::string::npos && !replica.host.empty() &&
                     text.find('/') == std::string::npos &&
                     absl::SimpleAtoi(text.substr(colon + 1), &replica.port) && replica.port > 0 &&
                     replica.port <= UINT16_MAX;
  if (valid) return replica;
  return NotAnAddress(text);
}

// gRPC takes a list of replicas only as numeric addresses of one family.
std::optional<std::string> AddressList(const std::vector<Replica>& replicas, int family) {
  std::vector<std::string> addresses;
  for (const auto& [host, port] : replicas) {
    const addrinfo hints{.ai_family = family};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return std::nullopt;
    std::array<char, NI_MAXHOST> numeric = {};
    getnameinfo(found->ai_addr, found->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0,
                NI_NUMERICHOST);
    freeaddrinfo(found);
    addresses.push_back(family == AF_INET ? absl::StrCat(numeric.data(), ":", port)
                                          : absl::StrCat("[", numeric.data(), "]:", port));
  }
  return (family == AF_INET ? "ipv4:" : "ipv6:") + absl::StrJoin(addresses, ",");
}

bool IsLoopbackAddress(const std::string& address) {
  if (address.starts_with("[::1]")) return true;
  const std::string host = address.substr(0, address.find(':'));
  in_addr parsed{};
  return host == "localhost" || (inet_pton(AF_INET, host.c_str(), &parsed) == 1 &&
                                 ntohl(parsed.s_addr) >> 24 == IN_LOOPBACKNET);
}

bool IsSocket(const std::string& target) {
  return target.starts_with("unix:") || target.starts_with("unix-abstract:");
}

}  // namespace

bool Target::IsLocal() const {
  if (IsSocket(uri)) return true;
  absl::string_view rest = uri;
  for (const char* scheme : {"dns:///", "ipv4:", "ipv6:"}) absl::ConsumePrefix(&rest, scheme);
  const std::vector<std::string> addresses = absl::StrSplit(rest, ',');
  return std::ranges::all_of(addresses, IsLoopbackAddress);
}

absl::StatusOr<Target> ParseTarget(const std::string& text) {
  const std::string target(absl::StripAsciiWhitespace(text));
  if (target.empty() || target.starts_with("http://") || target.starts_with("https://")) {
    return NotAnAddress(text);
  }
  if (target.find(',') == std::string::npos || IsSocket(target)) {
    return Target{target.find(':') == std::string::npos ? target + ":50051" : target};
  }
  std::vector<Replica> replicas;
  for (const absl::string_view entry :
       absl::StrSplit(absl::StripPrefix(absl::StripPrefix(target, "ipv4:"), "ipv6:"), ',')) {
    TENFOLD_ASSIGN_OR_RETURN(replicas.emplace_back(), ParseReplica(entry));
  }
  for (const int family : {AF_INET, AF_INET6}) {
    if (const auto uri = AddressList(replicas, family)) return Target{*uri, replicas[0].host};
  }
  return FieldError(absl::StatusCode::kUnavailable, "target",
                    "the replicas do not all resolve to IPv4 or all to IPv6");
}

}  // namespace tenfold::client_internal
