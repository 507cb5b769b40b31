#include "server/access/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/access/credential_file.h"
#include "server/access/grant.h"
#include "server/admission/backend.h"

namespace tenfold::server {
namespace {

constexpr char kTokenFlag[] = "--token-file";

}  // namespace

Tokens::Digest Tokens::DigestOf(const std::string& text) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

absl::StatusOr<std::vector<Tokens::Entry>> Tokens::Parse(const std::string& text) const {
  std::vector<Entry> entries;
  std::map<std::string, std::vector<std::string>> lines_by_token;
  std::map<std::string, Quota> quotas_by_name;
  const auto add = [&](const std::vector<std::string>& words) -> absl::Status {
    if (!std::ranges::all_of(words[0], absl::ascii_isgraph)) {
      return absl::InvalidArgumentError("a token is printable ASCII with no spaces");
    }
    // A template whose token was left empty must not make a token that anyone can guess.
    if (IsSetting(words[0])) {
      return absl::InvalidArgumentError("the token comes first, and its settings after it");
    }
    if (lines_by_token.try_emplace(words[0], words).first->second != words) {
      return absl::InvalidArgumentError("an earlier line has this token with other settings");
    }
    TENFOLD_ASSIGN_OR_RETURN(const Grant grant, ParseGrant(std::span(words).subspan(1)));
    if (quotas_by_name.try_emplace(grant.rights.caller, grant.quota).first->second != grant.quota) {
      return absl::InvalidArgumentError("an earlier line gives this name other limits");
    }
    TENFOLD_ASSIGN_OR_RETURN(auto caller, backend_.MakeCaller(grant.rights, grant.quota));
    entries.push_back({DigestOf(words[0]), std::move(caller)});
    return absl::OkStatus();
  };
  int line_number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++line_number;
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r\v\f"), absl::SkipEmpty());
    if (words.empty() || words[0].starts_with('#')) continue;
    if (const absl::Status status = add(words); !status.ok()) {
      return InvalidField(kTokenFlag,
                          absl::StrCat(path_, ": line ", line_number, ": ", status.message()));
    }
  }
  return entries;
}

absl::StatusOr<bool> Tokens::Reload() {
  TENFOLD_ASSIGN_OR_RETURN(const std::string text, ReadCredentialFile(path_, kTokenFlag));
  const Digest digest = DigestOf(text);
  {
    const Lock lock(mutex_);
    if (loaded_ == digest) return false;
  }
  TENFOLD_ASSIGN_OR_RETURN(std::vector<Entry> entries, Parse(text));
  const Lock lock(mutex_);
  // Commenting out the last token revokes it. A file with no bytes may be half written.
  if (entries.empty() && (!loaded_ || text.empty())) {
    return InvalidField(kTokenFlag, path_ + ": it holds no token; put one on each line");
  }
  loaded_ = digest;
  entries_.swap(entries);
  return true;
}

std::shared_ptr<const Caller> Tokens::Find(const std::string& candidate) const {
  const Digest digest = DigestOf(candidate);
  const Lock lock(mutex_);
  const Entry* match = nullptr;
  for (const Entry& known : entries_) {
    if (CRYPTO_memcmp(known.digest.data(), digest.data(), digest.size()) == 0) match = &known;
  }
  return match != nullptr ? match->caller : nullptr;
}

std::vector<std::shared_ptr<const Caller>> Tokens::callers() const {
  std::vector<std::shared_ptr<const Caller>> callers;
  const Lock lock(mutex_);
  callers.reserve(entries_.size());
  for (const Entry& entry : entries_) callers.push_back(entry.caller);
  return callers;
}

}  // namespace tenfold::server
