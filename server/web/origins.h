// Which web pages may have a browser call the server. Immutable and thread-safe.
#pragma once

#include <string>
#include <vector>

#include "tenfold/core/tensor/status.h"

namespace tenfold::web {

// The headers that say where a request comes from. Those that are absent are empty.
struct Provenance {
  std::string host;
  std::string origin;
  std::string fetch_site;         // Sec-Fetch-Site
  std::string fetch_destination;  // Sec-Fetch-Dest
};

class OriginPolicy {
 public:
  // A site can point its own name at this server, and so pass for the same origin (DNS rebinding).
  // TLS or a token defeats that. With neither, `checks_host` must be set.
  static absl::StatusOr<OriginPolicy> Create(std::vector<std::string> origins,
                                             std::vector<std::string> hosts, bool checks_host);

  // PERMISSION_DENIED, unless the request may be served.
  [[nodiscard]] absl::Status Check(const Provenance& request) const;
  [[nodiscard]] bool Lists(const std::string& origin) const;

 private:
  std::vector<std::string> origins_;
  std::vector<std::string> hosts_;
  bool checks_host_ = true;
};

}  // namespace tenfold::web
