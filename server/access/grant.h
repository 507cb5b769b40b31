// The settings that follow a token on its line. Thread-safe.
#pragma once

#include <span>
#include <string>

#include "server/methods/resources.h"

namespace tenfold::server {

// What logs and metrics call those who have no name.
inline constexpr char kUnnamedCaller[] = "unnamed";

struct Grant {
  SourceRights rights;
  Quota quota;
};

// From words such as "name=ana", "mounts=era5,obs" and "read-only". Errors repeat none of them,
// since a misplaced token may be among them.
absl::StatusOr<Grant> ParseGrant(std::span<const std::string> settings);

// Whether the word is one of those settings, with any value.
bool IsSetting(const std::string& word);

}  // namespace tenfold::server
