#include "server/web/origins.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"

namespace tenfold::web {
namespace {

// What follows "http://" or "https://", or else nothing.
std::string AuthorityOf(const std::string& origin) {
  const bool is_web = origin.starts_with("http://") || origin.starts_with("https://");
  return is_web ? origin.substr(origin.find("//") + 2) : "";
}

bool IsAuthority(const std::string& text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") == std::string::npos;
}

std::string WithoutPort(const std::string& host) {
  const size_t colon = host.rfind(':');
  return host.ends_with(']') ? host : host.substr(0, colon);
}

// No name server has a say in where these lead.
bool IsFixedName(const std::string& name) {
  in6_addr address{};
  if (name.starts_with('[') && name.ends_with(']')) {
    return inet_pton(AF_INET6, name.substr(1, name.size() - 2).c_str(), &address) == 1;
  }
  return name == "localhost" || inet_pton(AF_INET, name.c_str(), &address) == 1;
}

}  // namespace

absl::StatusOr<OriginPolicy> OriginPolicy::Create(std::vector<std::string> origins,
                                                  std::vector<std::string> hosts,
                                                  bool checks_host) {
  for (std::string& origin : origins) {
    absl::AsciiStrToLower(&origin);
    if (!IsAuthority(AuthorityOf(origin))) {
      return InvalidField(
          "--http-allow-origin",
          Quoted(origin) +
              " is not an origin, such as https://example.org or http://localhost:3000");
    }
    // A browser leaves out the usual port.
    if (origin.ends_with(origin.starts_with("https") ? ":443" : ":80"))
      origin = WithoutPort(origin);
  }
  for (std::string& host : hosts) {
    absl::AsciiStrToLower(&host);
    if (!IsAuthority(host) || WithoutPort(host) != host) {
      return InvalidField("--http-allow-host",
                          Quoted(host) + " is not a host's name, without a port");
    }
  }
  OriginPolicy policy;
  policy.origins_ = std::move(origins);
  policy.hosts_ = std::move(hosts);
  policy.checks_host_ = checks_host;
  return policy;
}

bool OriginPolicy::Lists(const std::string& origin) const {
  return std::ranges::count(origins_, origin) > 0;
}

absl::Status OriginPolicy::Check(const Provenance& request) const {
  const std::string host = absl::AsciiStrToLower(request.host);
  const std::string name = WithoutPort(host);
  if (checks_host_ && !host.empty() && !IsFixedName(name) &&
      std::ranges::count(hosts_, name) == 0) {
    return FieldError(absl::StatusCode::kPermissionDenied, "Host",
                      "without TLS or tokens the server answers to addresses and localhost; "
                      "--http-allow-host adds a name such as " +
                          Quoted(name));
  }
  if (Lists(request.origin)) return absl::OkStatus();
  const bool is_foreign =
      !request.origin.empty() && (host.empty() || AuthorityOf(request.origin) != host);
  // A script, an image or a frame is asked for without an Origin. A link that was followed is let
  // in.
  const bool is_embedded =
      (request.fetch_site == "cross-site" || request.fetch_site == "same-site") &&
      request.fetch_destination != "document";
  if (!is_foreign && !is_embedded) return absl::OkStatus();
  return FieldError(absl::StatusCode::kPermissionDenied, "Origin",
                    "pages of other origins are refused; --http-allow-origin lets one in");
}

}  // namespace tenfold::web
