// One GET request through all the exchanges that it takes: redirects, further parts and retries.
// Only the thread of http.cc touches these.
#pragma once

#include <curl/curl.h>

#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "tenfold/core/store/http.h"
#include "tenfold/core/store/lru_cache.h"
#include "tenfold/core/tensor/storage_meter.h"

namespace tenfold {

using HttpClock = std::chrono::steady_clock;

// What earlier transfers have learned about servers.
struct ServerMemory {
  // Where each URL last led, or "" if nowhere else.
  LruCache<std::string> redirects{4 << 20};
  LruCache<bool> origins_without_suffixes{64 << 10};
};

class Transfer {
 public:
  // Once `waiter` expires, the request is given up. `call` only tells calls apart. `meter` may be
  // null.
  Transfer(HttpRequest request, std::promise<absl::StatusOr<HttpResponse>> result,
           std::weak_ptr<void> waiter, const void* call, std::shared_ptr<StorageMeter> meter);

  [[nodiscard]] const void* call() const { return call_; }
  [[nodiscard]] const std::string& url() const { return request_.url; }
  [[nodiscard]] bool is_given_up() const { return waiter_.expired(); }
  [[nodiscard]] HttpClock::time_point not_before() const { return not_before_; }
  [[nodiscard]] CURL* handle() const { return easy_.get(); }

  // Skips the exchanges whose outcome is known. Called before the first.
  void Recall(ServerMemory& memory);
  // Gets the keys for the next exchange, if that needs any. False if it must rest until they come.
  // If they never will, the result is set and it counts as given up.
  bool TakeKeys(double jitter);
  // Makes the handle ready for an exchange. The transfer must not move until that has ended.
  void Prepare();
  // Whether there is to be another exchange. If not, the result is set. `jitter` is from 0.5 to 1.
  bool Conclude(CURLcode code, double jitter, ServerMemory& memory);

 private:
  [[nodiscard]] bool MayGoTo(const std::string& url) const;
  [[nodiscard]] absl::StatusOr<HttpResponse> TakeResponse(CURLcode code);
  absl::Status Redirect(const std::string& target);
  bool Reroute(const HttpResponse& refusal);
  bool MayGetBetterKeys(const HttpResponse& refusal);
  bool PauseToRetry(std::chrono::seconds asked, double jitter);
  void Count(const absl::StatusOr<HttpResponse>& response) const;
  void Teach(const HttpResponse& response, ServerMemory& memory) const;

  HttpRequest request_;
  std::promise<absl::StatusOr<HttpResponse>> result_;
  std::weak_ptr<void> waiter_;
  const void* call_;
  std::shared_ptr<StorageMeter> meter_;

  std::string first_url_ = request_.url;
  bool is_recalled_ = false;  // Whether the URL is where an earlier transfer was sent.
  bool suffix_failed_ = false;
  int redirects_ = 0;
  int failures_ = 0;  // In a row.
  HttpClock::time_point last_retry_;
  HttpClock::time_point not_before_;

  std::shared_ptr<const AwsKeys> keys_;  // Of the latest exchange.
  std::optional<ResponseReader> reader_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{nullptr, curl_easy_cleanup};
};

}  // namespace tenfold
