#include "server/web/body.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "absl/strings/escaping.h"
#include "tenfold/core/format/json.h"

namespace tenfold::web {
namespace {

constexpr size_t kBodyPieceBytes = 256 << 10;
constexpr size_t kTagBytes = 18;

}  // namespace

void Body::Add(std::string_view text) {
  size_ += std::ssize(text);
  while (!text.empty()) {
    if (pieces_.empty()) pieces_.emplace_back();
    if (pieces_.back().size() == kBodyPieceBytes) pieces_.emplace_back().reserve(kBodyPieceBytes);
    const std::string_view part = text.substr(0, kBodyPieceBytes - pieces_.back().size());
    pieces_.back() += part;
    text.remove_prefix(part.size());
  }
}

void Body::AddQuoted(std::string_view text) { Add(format::DumpJson(format::ValidUtf8(text))); }

void Body::Seal() {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (hash == nullptr || EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) != 1)
    throw std::bad_alloc();
  for (const std::string& piece : pieces_) EVP_DigestUpdate(hash.get(), piece.data(), piece.size());
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  EVP_DigestFinal_ex(hash.get(), digest.data(), nullptr);
  tag_ = '"' + absl::WebSafeBase64Escape(std::string(digest.begin(), digest.begin() + kTagBytes)) +
         '"';
}

bool Body::IsAmong(std::string_view tags) const {
  return !tag_.empty() && (tags == "*" || tags.find(tag_) != std::string_view::npos);
}

}  // namespace tenfold::web
