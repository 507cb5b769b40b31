#include "tenfold/core/store/url.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tenfold/core/store/store.h"

namespace tenfold {

std::string UrlEncoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter) || std::string_view("-._~").find(letter) != std::string::npos ||
        kept.find(letter) != std::string::npos) {
      encoded += letter;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(letter));
    }
  }
  return encoded;
}

std::string UrlDecoded(std::string_view text) {
  int length = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &length), curl_free);
  return {decoded.get(), static_cast<size_t>(length)};
}

std::string UrlPathAsWritten(std::string_view path) {
  std::string encoded;
  for (size_t at = 0; at < path.size(); ++at) {
    const bool is_escape = path[at] == '%' && at + 2 < path.size() &&
                           absl::ascii_isxdigit(path[at + 1]) && absl::ascii_isxdigit(path[at + 2]);
    encoded += is_escape ? "%" : UrlEncoded(path.substr(at, 1), "/!$&'()*+,;=:@");
  }
  return encoded;
}

std::string UrlOrigin(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2));
}

std::string UrlHost(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  char* host = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      curl_url_get(parsed.get(), CURLUPART_HOST, &host, 0) != CURLUE_OK) {
    return "";
  }
  return std::unique_ptr<char, void (*)(void*)>(host, curl_free).get();
}

bool IsWebAddress(const std::string& url) {
  const size_t host = url.find("://") + 3;
  return (url.starts_with("http://") || url.starts_with("https://")) && host < url.size() &&
         url[host] != '/' && std::ranges::none_of(url, absl::ascii_iscntrl);
}

bool UrlStaysUnder(const std::string& url, const std::string& prefix) {
  if (!url.starts_with(prefix)) return false;
  // A server may decode the path before it resolves it.
  const std::string path = UrlDecoded(url.substr(0, url.find('?')).erase(0, prefix.size()));
  return prefix.ends_with("//") || (CheckStaysInside(path.substr(0, path.rfind('/') + 1)).ok() &&
                                    !path.ends_with("..") && path.find('\\') == std::string::npos);
}

}  // namespace tenfold
