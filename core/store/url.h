// Parts of web addresses. Thread-safe.
#pragma once

#include <string>
#include <string_view>

namespace tenfold {

// Percent-encoding, of all but unreserved characters and those in `kept`.
std::string UrlEncoded(std::string_view text, std::string_view kept);
std::string UrlDecoded(std::string_view text);

// A path as a person wrote it, with only what no URL may hold encoded. A signature covers the
// spelling, and "%2F" is not "/".
std::string UrlPathAsWritten(std::string_view path);

// "https://host:port" of a URL.
std::string UrlOrigin(const std::string& url);

// The host as libcurl takes it, with an IPv6 address in brackets; "" if the URL is malformed.
std::string UrlHost(const std::string& url);

bool IsWebAddress(const std::string& url);

// Whether `url` is `prefix`, which ends with '/', or lies below it however a server resolves it.
bool UrlStaysUnder(const std::string& url, const std::string& prefix);

}  // namespace tenfold
