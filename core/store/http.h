// GET requests that run in the background, on one thread of the process, and are retried while they
// may yet succeed. A forked child starts a thread and connections of its own. Thread-safe.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tenfold/core/store/response.h"

namespace tenfold {

struct HttpRequest {
  std::string url;
  ByteRange range;
  std::vector<std::string> headers;
  // A redirect is followed if it starts with one of these. Else the request is PERMISSION_DENIED,
  // or with none, the redirect is its response.
  std::vector<std::string> redirect_prefixes;
  std::string certificates;  // A file of trusted authorities, or "" for the system's.
  // For AWS Signature Version 4, if there is a key.
  std::string region;
  std::string access_key;
  std::string secret_key;
};

// Waits, any number of times, or until the thread's WaitScope says to stop. Destroying every copy
// gives the request up. Errors hold no address.
using PendingResponse = std::function<absl::StatusOr<HttpResponse>()>;
PendingResponse StartGet(HttpRequest request);

// Percent-encoding, of all but unreserved characters and those in `kept`.
std::string UrlEncoded(std::string_view text, std::string_view kept);
std::string UrlDecoded(std::string_view text);

}  // namespace tenfold
