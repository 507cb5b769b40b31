#include "tenfold/core/store/transfer.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tenfold/core/store/s3_xml.h"
#include "tenfold/core/store/url.h"

namespace tenfold {
namespace {

constexpr int kMaxAttempts = 6;
constexpr int kMaxRedirects = 5;
constexpr std::chrono::milliseconds kFirstPause(50);
constexpr std::chrono::milliseconds kKeyCheckPeriod(5);
// No attempt starts this long after the first, not counting pauses that the server asked for.
constexpr std::chrono::seconds kRetryWindow(30);
constexpr std::chrono::seconds kLongestAskedPause(60);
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

bool IsDenial(const HttpResponse& response) {
  return response.status == 401 || response.status == 403 ||
         (response.status == 400 && S3BlamesKeys(response.error_body));
}

StoreTally::Outcome OutcomeOfExchange(const absl::StatusOr<HttpResponse>& response) {
  if (IsWorthRetrying(response) || absl::IsFailedPrecondition(response.status())) {
    return StoreTally::kFailed;
  }
  return response.ok() && IsDenial(*response) ? StoreTally::kDenied : StoreTally::kAnswered;
}

absl::Status TransportError(CURLcode code) {
  const std::string message = absl::StrCat("cannot fetch it: ", curl_easy_strerror(code));
  const bool is_lasting = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_URL_MALFORMAT ||
                          code == CURLE_SSL_CACERT_BADFILE || code == CURLE_UNSUPPORTED_PROTOCOL;
  return is_lasting ? absl::FailedPreconditionError(message) : absl::UnavailableError(message);
}

}  // namespace

Transfer::Transfer(HttpRequest request, std::promise<absl::StatusOr<HttpResponse>> result,
                   std::weak_ptr<void> waiter, const void* call,
                   std::shared_ptr<StorageMeter> meter)
    : request_(std::move(request)),
      result_(std::move(result)),
      waiter_(std::move(waiter)),
      call_(call),
      meter_(std::move(meter)) {}

bool Transfer::MayGoTo(const std::string& url) const {
  return std::ranges::any_of(request_.redirect_prefixes,
                             [&](const std::string& prefix) { return UrlStaysUnder(url, prefix); });
}

// A name may come to lead to another object. A call reads an exact range only after it has read the
// object's start or end, so only that read has to ask where the name leads now.
void Transfer::Recall(ServerMemory& memory) {
  RangeRequest& range = request_.range;
  if (range.is_suffix() && memory.origins_without_suffixes.Find(UrlOrigin(first_url_)) != nullptr) {
    range.AvoidSuffix();
  }
  if (range.range.kind != ByteRange::Kind::kExact) return;
  const std::shared_ptr<const std::string> target = memory.redirects.Find(first_url_);
  is_recalled_ = target != nullptr && MayGoTo(*target);
  if (is_recalled_) request_.url = *target;
}

void Transfer::Teach(const HttpResponse& response, ServerMemory& memory) const {
  if (suffix_failed_ && response.blob.object.size > 0) {
    memory.origins_without_suffixes.Put(UrlOrigin(first_url_), std::make_shared<bool>(true), 0);
  }
  if (is_recalled_ || (redirects_ == 0 && memory.redirects.Find(first_url_) == nullptr)) return;
  const auto target = std::make_shared<std::string>(redirects_ > 0 ? request_.url : "");
  memory.redirects.Put(first_url_, target, std::ssize(*target));
}

bool Transfer::TakeKeys(double jitter) {
  if (request_.credentials == nullptr) return true;
  absl::StatusOr<std::shared_ptr<const AwsKeys>> keys = request_.credentials->Current();
  if (keys.ok()) {
    keys_ = *std::move(keys);
    not_before_ = HttpClock::now() + kKeyCheckPeriod;
    return keys_ != nullptr;
  }
  if (failures_ == 0) last_retry_ = HttpClock::now() + kRetryWindow;
  if (!PauseToRetry(std::chrono::seconds(0), jitter)) {
    result_.set_value(keys.status());
    waiter_.reset();
  }
  return false;
}

void Transfer::Prepare() {
  if (failures_ == 0) last_retry_ = HttpClock::now() + kRetryWindow;
  reader_.emplace(request_.range);
  easy_.reset(curl_easy_init());
  std::vector<std::string> lines = request_.headers;
  if (!request_.range.header.empty()) lines.push_back("Range: " + request_.range.header);
  if (keys_ != nullptr && !keys_->session_token.empty()) {
    lines.push_back("x-amz-security-token: " + keys_->session_token);
  }
  curl_slist* list = nullptr;
  for (const std::string& line : lines) list = curl_slist_append(list, line.c_str());
  headers_.reset(list);

  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(easy_.get(), option, value);
  };
  set(CURLOPT_URL, request_.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_HTTPHEADER, list);
  set(CURLOPT_USERAGENT, "tenfold");
  // Ranges need the object's own bytes. The reader unpacks what comes compressed all the same.
  set(CURLOPT_ACCEPT_ENCODING, "identity");
  set(CURLOPT_HTTP_CONTENT_DECODING, 0L);
  // One connection of HTTP/2 is slower than many of HTTP/1.1.
  set(CURLOPT_HTTP_VERSION, 0L + CURL_HTTP_VERSION_1_1);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, kStallBytesPerSecond);
  static const char* const kSystemCertificates = SystemCertificates();
  const char* certificates =
      request_.certificates.empty() ? kSystemCertificates : request_.certificates.c_str();
  if (certificates != nullptr) {
    set(CURLOPT_CAINFO, certificates);
    set(CURLOPT_PROXY_CAINFO, certificates);
  }
  if (request_.avoids_proxies) set(CURLOPT_NOPROXY, "*");
  if (!request_.form.empty()) set(CURLOPT_POSTFIELDS, request_.form.c_str());
  if (keys_ != nullptr) {
    set(CURLOPT_AWS_SIGV4, ("aws:amz:" + request_.region + ":s3").c_str());
    set(CURLOPT_USERNAME, keys_->access_key.c_str());
    set(CURLOPT_PASSWORD, keys_->secret_key.c_str());
  }
  set(CURLOPT_HEADERDATA, &*reader_);
  set(
      CURLOPT_HEADERFUNCTION, +[](char* data, size_t /*one*/, size_t size, void* to) {
        static_cast<ResponseReader*>(to)->AddHeaderLine({data, size});
        return size;
      });
  set(CURLOPT_WRITEDATA, &*reader_);
  set(
      CURLOPT_WRITEFUNCTION, +[](char* data, size_t /*one*/, size_t size, void* to) {
        return static_cast<ResponseReader*>(to)->AddBody({data, size}) ? size : 0;
      });
}

absl::StatusOr<HttpResponse> Transfer::TakeResponse(CURLcode code) {
  std::optional<ResponseReader> reader = std::exchange(reader_, std::nullopt);
  if (!reader || (code != CURLE_OK && !reader->stopped())) return TransportError(code);
  TENFOLD_ASSIGN_OR_RETURN(HttpResponse response, std::move(*reader).Finish());
  curl_off_t seconds = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RETRY_AFTER, &seconds);
  response.retry_after_seconds = std::max<int64_t>(seconds, 0);
  return response;
}

absl::Status Transfer::Redirect(const std::string& target) {
  if (!MayGoTo(target)) {
    return absl::PermissionDeniedError(
        "the server redirects it off the mount; to allow an address, end the mount's location "
        "with #redirect=URL");
  }
  if (++redirects_ > kMaxRedirects) {
    return absl::FailedPreconditionError("the server redirects it too many times");
  }
  request_.url = target;
  return absl::OkStatus();
}

bool Transfer::Reroute(const HttpResponse& refusal) {
  if (!request_.reroute || !request_.reroute(refusal, request_)) return false;
  request_.reroute = nullptr;
  return true;
}

bool Transfer::MayGetBetterKeys(const HttpResponse& refusal) {
  return keys_ != nullptr && IsDenial(refusal) &&
         request_.credentials->NoteRefusal(*keys_, S3BlamesKeys(refusal.error_body));
}

void Transfer::Count(const absl::StatusOr<HttpResponse>& response) const {
  curl_off_t bytes = 0;
  curl_off_t microseconds = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_SIZE_DOWNLOAD_T, &bytes);
  curl_easy_getinfo(easy_.get(), CURLINFO_TOTAL_TIME_T, &microseconds);
  if (meter_ != nullptr) meter_->AddRequest(bytes);
  if (request_.tally == nullptr) return;
  request_.tally->Add(OutcomeOfExchange(response), bytes, std::chrono::microseconds(microseconds));
}

bool Transfer::PauseToRetry(std::chrono::seconds asked, double jitter) {
  const HttpClock::time_point now = HttpClock::now();
  if (++failures_ == kMaxAttempts || now >= last_retry_ || asked > kLongestAskedPause) {
    return false;
  }
  last_retry_ += asked;
  not_before_ = now + asked +
                std::chrono::duration_cast<HttpClock::duration>(kFirstPause *
                                                                (1 << (failures_ - 1)) * jitter);
  return true;
}

bool Transfer::Conclude(CURLcode code, double jitter, ServerMemory& memory) {
  absl::StatusOr<HttpResponse> response = TakeResponse(code);
  Count(response);
  if (response.ok() && response->next) {
    suffix_failed_ |= request_.range.is_suffix();
    request_.range = *std::move(response->next);
    failures_ = 0;
    return true;
  }
  if (response.ok() && response->status == 200) {
    Teach(*response, memory);
    result_.set_value(std::move(response));
    return false;
  }
  // A signed address expires.
  if (std::exchange(is_recalled_, false)) {
    request_.url = first_url_;
    return true;
  }
  char* target = nullptr;
  curl_easy_getinfo(easy_.get(), CURLINFO_REDIRECT_URL, &target);
  if (response.ok() && target != nullptr && !request_.redirect_prefixes.empty()) {
    const absl::Status redirected = Redirect(target);
    if (redirected.ok()) return true;
    response = redirected;
  }
  if (response.ok() && Reroute(*response)) return true;
  const bool may_pass = IsWorthRetrying(response) || (response.ok() && MayGetBetterKeys(*response));
  const std::chrono::seconds asked(response.ok() ? response->retry_after_seconds : 0);
  if (may_pass && PauseToRetry(asked, jitter)) return true;
  result_.set_value(std::move(response));
  return false;
}

}  // namespace tenfold
