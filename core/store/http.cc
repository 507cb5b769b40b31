#include "tenfold/core/store/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <list>
#include <map>
#include <random>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold {
namespace {

using HttpClock = std::chrono::steady_clock;

constexpr int kMaxRequestsPerOrigin = 32;
constexpr int kMaxAttempts = 6;
constexpr int kMaxRedirects = 5;
constexpr std::chrono::milliseconds kFirstPause(50);
constexpr std::chrono::milliseconds kStopCheckPeriod(20);
// No attempt starts this long after the first.
constexpr std::chrono::seconds kRetryWindow(30);
// NOLINTBEGIN(google-runtime-int): libcurl takes and gives long.
constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 20;
constexpr long kStallBytesPerSecond = 1024;
// NOLINTEND(google-runtime-int)

// The library's own default is a path on the machine that built it, which a wheel leaves behind.
const char* SystemCertificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

bool IsWorthRetrying(const absl::StatusOr<HttpResponse>& response) {
  if (!response.ok()) return absl::IsUnavailable(response.status());
  const int status = response->status;
  return status == 408 || status == 429 || (status >= 500 && status != 501);
}

absl::Status TransportError(CURLcode code) {
  const std::string message = absl::StrCat("cannot fetch it: ", curl_easy_strerror(code));
  const bool is_lasting = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_URL_MALFORMAT ||
                          code == CURLE_SSL_CACERT_BADFILE || code == CURLE_UNSUPPORTED_PROTOCOL;
  return is_lasting ? absl::FailedPreconditionError(message) : absl::UnavailableError(message);
}

bool StaysUnder(const std::string& url, const std::string& prefix) {
  if (!url.starts_with(prefix)) return false;
  // A server may decode the path before it resolves it.
  const std::string path = UrlDecoded(url.substr(0, url.find('?')).erase(0, prefix.size()));
  return prefix.ends_with("//") || (CheckStaysInside(path.substr(0, path.rfind('/') + 1)).ok() &&
                                    !path.ends_with("..") && path.find('\\') == std::string::npos);
}

// One request, through all its attempts. Only the loop's thread touches it.
struct Transfer {
  [[nodiscard]] std::string Origin() const {
    return request.url.substr(0, request.url.find('/', request.url.find("//") + 2));
  }

  // Makes `easy` ready for an attempt.
  void Prepare() {
    if (attempts++ == 0) first_attempt = HttpClock::now();
    reader.emplace(request.range);
    easy.reset(curl_easy_init());
    std::vector<std::string> lines = request.headers;
    const std::string range = RangeHeader(request.range);
    if (!range.empty()) lines.push_back("Range: " + range);
    curl_slist* list = nullptr;
    for (const std::string& line : lines) list = curl_slist_append(list, line.c_str());
    headers.reset(list);

    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(easy.get(), option, value);
    };
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_HTTPHEADER, list);
    set(CURLOPT_USERAGENT, "tenfold");
    // One connection of HTTP/2 is slower than many of HTTP/1.1.
    set(CURLOPT_HTTP_VERSION, 0L + CURL_HTTP_VERSION_1_1);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, 256L << 10);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, kStallBytesPerSecond);
    static const char* const kSystemCertificates = SystemCertificates();
    const char* certificates =
        request.certificates.empty() ? kSystemCertificates : request.certificates.c_str();
    if (certificates != nullptr) {
      set(CURLOPT_CAINFO, certificates);
      set(CURLOPT_PROXY_CAINFO, certificates);
    }
    if (!request.access_key.empty()) {
      set(CURLOPT_AWS_SIGV4, ("aws:amz:" + request.region + ":s3").c_str());
      set(CURLOPT_USERNAME, request.access_key.c_str());
      set(CURLOPT_PASSWORD, request.secret_key.c_str());
    }
    set(CURLOPT_HEADERDATA, &*reader);
    set(
        CURLOPT_HEADERFUNCTION, +[](char* data, size_t /*one*/, size_t size, void* to) {
          static_cast<ResponseReader*>(to)->AddHeaderLine({data, size});
          return size;
        });
    set(CURLOPT_WRITEDATA, &*reader);
    set(
        CURLOPT_WRITEFUNCTION, +[](char* data, size_t /*one*/, size_t size, void* to) {
          return static_cast<ResponseReader*>(to)->AddBody({data, size}) ? size : 0;
        });
  }

  // Whether there is to be another attempt. If not, the result is set.
  bool Conclude(CURLcode code, double jitter) {
    absl::StatusOr<HttpResponse> response =
        code == CURLE_OK || reader->stopped() ? std::move(*reader).Finish() : TransportError(code);
    reader.reset();
    char* target = nullptr;
    curl_easy_getinfo(easy.get(), CURLINFO_REDIRECT_URL, &target);
    if (response.ok() && target != nullptr && !request.redirect_prefixes.empty()) {
      const auto allows = [&](const std::string& prefix) { return StaysUnder(target, prefix); };
      if (std::ranges::none_of(request.redirect_prefixes, allows)) {
        response = absl::PermissionDeniedError("the server redirects it off the mount");
      } else if (++redirects > kMaxRedirects) {
        response = absl::FailedPreconditionError("the server redirects it too many times");
      } else {
        request.url = target;
        --attempts;
        return true;
      }
    }
    const HttpClock::time_point now = HttpClock::now();
    if (IsWorthRetrying(response) && attempts < kMaxAttempts &&
        now < first_attempt + kRetryWindow) {
      not_before = now + std::chrono::duration_cast<HttpClock::duration>(
                             kFirstPause * (1 << (attempts - 1)) * jitter);
      return true;
    }
    result.set_value(std::move(response));
    return false;
  }

  HttpRequest request;
  std::promise<absl::StatusOr<HttpResponse>> result;
  std::weak_ptr<void> waiter;  // Once it expires, the request is given up.
  int attempts = 0;
  int redirects = 0;
  HttpClock::time_point first_attempt;
  HttpClock::time_point not_before;
  std::optional<ResponseReader> reader;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy{nullptr, curl_easy_cleanup};
};

// Never destroyed. A child leaves its parent's alone, since closing a TLS connection writes to it.
class HttpLoop {
 public:
  static HttpLoop& OfThisProcess() {
    [[maybe_unused]] static const CURLcode kInitialized = curl_global_init(CURL_GLOBAL_DEFAULT);
    static std::atomic<HttpLoop*> current;
    HttpLoop* loop = current;
    if (loop != nullptr && loop->process_ == getpid()) return *loop;
    auto fresh = std::make_unique<HttpLoop>();
    if (!current.compare_exchange_strong(loop, fresh.get())) return *loop;
    loop = fresh.release();
    std::thread([loop] { loop->Run(); }).detach();
    return *loop;
  }

  void Add(Transfer transfer) {
    {
      const Lock lock(mutex_);
      arrived_.push_back(std::move(transfer));
    }
    curl_multi_wakeup(multi_.get());
  }

 private:
  [[noreturn]] void Run() {
    // TLS may raise SIGPIPE, and other signals are for the program's own threads.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, 2L * kMaxRequestsPerOrigin);
    for (;;) {
      int running = 0;
      curl_multi_perform(multi_.get(), &running);
      EndAttempts();
      const auto pause = std::chrono::ceil<std::chrono::milliseconds>(StartAttempts());
      curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(pause.count()), nullptr);
    }
  }

  void EndAttempts() {
    std::map<CURL*, CURLcode> ended;
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
      ended[message->easy_handle] = message->data.result;
    }
    for (auto next = active_.begin(); next != active_.end();) {
      const auto transfer = next++;
      const auto end = ended.find(transfer->easy.get());
      if (end == ended.end() && !transfer->waiter.expired()) continue;
      curl_multi_remove_handle(multi_.get(), transfer->easy.get());
      const auto origin = active_by_origin_.find(transfer->Origin());
      if (--origin->second == 0) active_by_origin_.erase(origin);
      if (end != ended.end() && transfer->Conclude(end->second, jitter_(random_))) {
        waiting_.splice(waiting_.begin(), active_, transfer);
      } else {
        active_.erase(transfer);
      }
    }
  }

  // Returns how long the loop may sleep.
  HttpClock::duration StartAttempts() {
    {
      const Lock lock(mutex_);
      waiting_.splice(waiting_.end(), arrived_);
    }
    const HttpClock::time_point now = HttpClock::now();
    HttpClock::duration pause = std::chrono::minutes(1);
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto transfer = next++;
      if (transfer->waiter.expired()) {
        waiting_.erase(transfer);
      } else if (transfer->not_before > now) {
        pause = std::min(pause, transfer->not_before - now);
      } else if (int& count = active_by_origin_[transfer->Origin()];
                 count < kMaxRequestsPerOrigin) {
        ++count;
        transfer->Prepare();
        curl_multi_add_handle(multi_.get(), transfer->easy.get());
        active_.splice(active_.end(), waiting_, transfer);
      }
    }
    return active_.empty() ? pause : std::min<HttpClock::duration>(pause, std::chrono::seconds(1));
  }

  pid_t process_ = getpid();
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  Mutex mutex_;
  std::list<Transfer> arrived_ ABSL_GUARDED_BY(mutex_);

  std::list<Transfer> waiting_;
  std::list<Transfer> active_;
  std::map<std::string, int> active_by_origin_;
  std::minstd_rand random_{std::random_device()()};
  std::uniform_real_distribution<double> jitter_{0.5, 1};
};

}  // namespace

PendingResponse StartGet(HttpRequest request) {
  Transfer transfer{.request = std::move(request)};
  const auto future = std::make_shared<std::shared_future<absl::StatusOr<HttpResponse>>>(
      transfer.result.get_future());
  transfer.waiter = future;
  HttpLoop::OfThisProcess().Add(std::move(transfer));
  return [future]() -> absl::StatusOr<HttpResponse> {
    const WaitScope::Check check_stop = WaitScope::Current();
    while (check_stop && future->wait_for(kStopCheckPeriod) == std::future_status::timeout) {
      TENFOLD_RETURN_IF_ERROR(check_stop());
    }
    return future->get();
  };
}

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

}  // namespace tenfold
