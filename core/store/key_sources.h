// The ways in which AWS hands out keys that expire. Making one reaches no network and runs nothing.
// There is none for an instance metadata service, on purpose. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/store/credentials.h"

namespace tenfold {

// A profile's `credential_process`: a command that prints the keys as JSON.
absl::StatusOr<KeySource> ProcessKeys(const std::string& command);

// STS's AssumeRoleWithWebIdentity. The token's file is read for each renewal.
struct WebIdentity {
  std::string role_arn;
  std::string token_file;
  std::string session_name;
  std::string endpoint;  // STS's.
  std::string certificates;
};
absl::StatusOr<KeySource> WebIdentityKeys(const WebIdentity& identity);

// An endpoint such as that of EKS Pod Identity. The token's file is read for each renewal.
struct ContainerEndpoint {
  std::string url;
  std::string token;
  std::string token_file;  // It goes before `token`.
  std::string certificates;
};
absl::StatusOr<KeySource> ContainerKeys(const ContainerEndpoint& endpoint);

// The first MiB of a file of settings. Errors hold no path.
absl::StatusOr<std::string> ReadSettingsFile(const std::string& path);

// Refuses keys that lack a part, or that no header could carry.
absl::Status CheckKeys(const AwsKeys& keys);

}  // namespace tenfold
