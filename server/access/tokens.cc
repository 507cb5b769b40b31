#include "server/access/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/access/credential_file.h"

namespace tenfold::server {

Tokens::Digest Tokens::DigestOf(const std::string& token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::StatusOr<bool> Tokens::Reload() {
  constexpr char kFlag[] = "--token-file";
  TENFOLD_ASSIGN_OR_RETURN(const std::string text, ReadCredentialFile(path_, kFlag));
  std::vector<Digest> digests;
  int line_number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++line_number;
    const std::string token(absl::StripAsciiWhitespace(line));
    if (token.empty() || token.starts_with('#')) continue;
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return InvalidField(kFlag, absl::StrCat(path_, ": line ", line_number,
                                              " is not a token: printable ASCII with no spaces"));
    }
    digests.push_back(DigestOf(token));
  }
  const Lock lock(mutex_);
  // Commenting out the last token revokes it. A file with no bytes may be half written.
  if (digests.empty() && (!loaded_ || text.empty())) {
    return InvalidField(kFlag, path_ + ": it holds no token; put one on each line");
  }
  loaded_ = true;
  return std::exchange(digests_, digests) != digests;
}

bool Tokens::Contains(const std::string& candidate) const {
  const Digest digest = DigestOf(candidate);
  const Lock lock(mutex_);
  int matches = 0;
  for (const Digest& known : digests_) {
    matches += static_cast<int>(CRYPTO_memcmp(known.data(), digest.data(), digest.size()) == 0);
  }
  return matches > 0;
}

}  // namespace tenfold::server
