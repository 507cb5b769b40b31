#include "server/access/grant.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/admission/options.h"

namespace tenfold::server {
namespace {

constexpr size_t kMaxCallerNameBytes = 64;
constexpr int64_t kMinCallerMemoryBytes = 32 * kMiB;  // Less would not admit a stream.

bool IsCallerName(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.' || c == '@';
  };
  return !text.empty() && text.size() <= kMaxCallerNameBytes && text != kUnnamedCaller &&
         std::ranges::all_of(text, is_plain);
}

// `key` ends with '=' if there is a value.
absl::Status ApplySetting(const std::string& key, const std::string& value, Grant& grant) {
  const auto require = [](bool holds, const char* rule) {
    return holds ? absl::OkStatus() : absl::InvalidArgumentError(rule);
  };
  Quota& quota = grant.quota;
  if (key == "name=") {
    grant.rights.caller = value;
    return require(IsCallerName(value),
                   "a name has up to 64 letters, digits and '-_.@', and is not 'unnamed'");
  }
  if (key == "mounts=") {
    const std::set<std::string> names = absl::StrSplit(value, ',', absl::SkipEmpty());
    grant.rights.mounts = names;
    return absl::OkStatus();
  }
  if (key == "memory=") {
    quota.memory_bytes = std::min(ParseSize(value).value_or(0), kNoLimit);
    return require(quota.memory_bytes >= kMinCallerMemoryBytes,
                   "memory= takes a size of at least 32MiB");
  }
  if (key == "stored=") {
    quota.store_bytes = std::min(ParseSize(value).value_or(-1), kNoLimit);
    return require(quota.store_bytes >= 0, "stored= takes a size, such as 0 or 256MiB");
  }
  if (key == "calls=") {
    return require(absl::SimpleAtoi(value, &quota.calls) && quota.calls >= 1,
                   "calls= takes a number from 1 up");
  }
  if (key == "read-only") {
    grant.rights.is_read_only = true;
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "a token has no spaces, and only name=, mounts=, memory=, stored=, calls= and read-only may "
      "follow it");
}

}  // namespace

bool IsSetting(const std::string& word) {
  constexpr auto kKeys =
      std::to_array<std::string_view>({"name=", "mounts=", "memory=", "stored=", "calls="});
  return word == "read-only" ||
         std::ranges::any_of(kKeys, [&](std::string_view key) { return word.starts_with(key); });
}

absl::StatusOr<Grant> ParseGrant(std::span<const std::string> settings) {
  Grant grant;
  std::set<std::string> seen;
  for (const std::string& setting : settings) {
    const size_t value = std::min(setting.find('='), setting.size() - 1) + 1;
    const std::string key = setting.substr(0, value);
    TENFOLD_RETURN_IF_ERROR(ApplySetting(key, setting.substr(value), grant));
    if (!seen.insert(key).second) return absl::InvalidArgumentError(key + " is given twice");
  }
  if (grant.rights.caller.empty() && grant.quota != Quota()) {
    return absl::InvalidArgumentError("limits are counted by caller, so they need name=");
  }
  return grant;
}

}  // namespace tenfold::server
