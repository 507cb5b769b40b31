// GET requests that run in the background, on one thread of the process, and are retried while they
// may yet succeed. Calls take turns at the connections, so one that is busy or stalled does not
// hold up another. A forked child starts a thread and connections of its own. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tenfold/core/store/credentials.h"
#include "tenfold/core/store/response.h"
#include "tenfold/core/store/tally.h"

namespace tenfold {

struct HttpRequest {
  std::string url;
  RangeRequest range;
  std::vector<std::string> headers;
  // A redirect is followed if it starts with one of these. Else the request is PERMISSION_DENIED,
  // or with none, the redirect is its response.
  std::vector<std::string> redirect_prefixes;
  std::string certificates;  // A file of trusted authorities, or "" for the system's.
  bool avoids_proxies = false;
  std::string form;  // If not empty, the request is a POST of these URL-encoded fields.
  // If there are credentials, each exchange has AWS Signature Version 4 by the keys of that moment.
  std::string region;
  std::shared_ptr<Credentials> credentials;
  std::shared_ptr<StoreTally> tally;  // If set, each exchange counts there.
  // Given a refusal, it may change the request and return true, to have that sent instead. It is
  // heeded once, and runs on the background thread.
  std::function<bool(const HttpResponse&, HttpRequest&)> reroute;
};

// Waits, any number of times, or until the thread's WaitScope says to stop. Destroying every copy
// gives the request up. Errors hold no address.
using PendingResponse = std::function<absl::StatusOr<HttpResponse>()>;
// The request counts toward the share of the call whose WaitScope this thread is in, and toward
// this thread's StorageMeter.
PendingResponse StartGet(HttpRequest request);

}  // namespace tenfold
