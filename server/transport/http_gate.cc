#include "server/transport/http_gate.h"

#include <event2/http.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/web/assets.h"
#include "server/web/errors.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/proto/metadata.h"

namespace tenfold::server {
namespace {

using HeaderLine = std::pair<const char*, const char*>;

constexpr auto kHeadersOfEveryReply = std::to_array<HeaderLine>({
    {"Cache-Control", "private, no-cache"},
    {"Vary", "Origin, Authorization"},
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
});

constexpr auto kHeadersForListedOrigins = std::to_array<HeaderLine>({
    {"Access-Control-Allow-Credentials", "true"},
    {"Access-Control-Allow-Headers", "authorization, if-none-match, traceparent, x-request-id"},
    {"Access-Control-Expose-Headers", "etag, retry-after, tenfold-usage, x-request-id"},
    {"Access-Control-Max-Age", "600"},
});

std::optional<std::string> HeaderOf(evhttp_request* request, const char* name) {
  const char* const value = evhttp_find_header(evhttp_request_get_input_headers(request), name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

// In the form that gRPC gives its peers.
std::string PeerOf(evhttp_request* request) {
  char* address = nullptr;
  uint16_t port = 0;
  evhttp_connection_get_peer(evhttp_request_get_connection(request), &address, &port);
  const bool is_ipv6 = std::string_view(address).find(':') != std::string_view::npos;
  return absl::StrCat(is_ipv6 ? "ipv6:[" : "ipv4:", address, is_ipv6 ? "]:" : ":", port);
}

struct RequestTarget {
  std::string host;
  std::string_view url;  // From the path on.
};

// A request may give a whole URL, as one for a proxy does. Its host then goes before the header.
RequestTarget TargetOf(evhttp_request* request) {
  std::string_view url = evhttp_request_get_uri(request);
  const std::string start(url.substr(0, sizeof "https://"));
  if (!absl::StartsWithIgnoreCase(start, "http://") &&
      !absl::StartsWithIgnoreCase(start, "https://")) {
    return {HeaderOf(request, "host").value_or(""), url};
  }
  url.remove_prefix(url.find("//") + 2);
  const size_t path = std::min(url.find_first_of("/?"), url.size());
  return {std::string(url.substr(0, path)), url.substr(path)};
}

bool HasBody(evhttp_request* request) {
  return HeaderOf(request, "content-length").value_or("0") != "0" ||
         HeaderOf(request, "transfer-encoding");
}

absl::Status CheckReadOnly(evhttp_request* request) {
  if ((evhttp_request_get_command(request) &
       (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_OPTIONS)) == 0) {
    return InvalidField("method", "this port only reads; use GET");
  }
  return HasBody(request) ? InvalidField("body", "a query is all in its URL") : absl::OkStatus();
}

}  // namespace

void HttpGate::Enter(evhttp_request* request, HttpConnection& connection) {
  const auto headers = [request](const char* name) { return HeaderOf(request, name); };
  const auto header = [request](const char* name) { return HeaderOf(request, name).value_or(""); };
  const auto [host, url] = TargetOf(request);
  CallRecord record = reception_.Begin(kHttpMethodName, PeerOf(request), headers);
  record.received_bytes = std::ssize(url);
  absl::Status verdict =
      policy_.Check({host, header("origin"), header("sec-fetch-site"), header("sec-fetch-dest")});
  verdict.Update(CheckReadOnly(request));
  // These need no credentials: a browser sends none with either.
  std::optional<web::Body> fixed =
      evhttp_request_get_command(request) == EVHTTP_REQ_OPTIONS ? web::Body() : web::FindAsset(url);
  if (verdict.ok() && !fixed)
    verdict = reception_.Identify(headers, [&] { return connection.has_certificate(); }, record);

  const std::shared_ptr<HttpCall> call = NewCall(std::move(record));
  connection.Begin(request, call);
  const auto reply = [=, this, &connection,
                      &kept = call->record()](absl::StatusOr<web::Body> outcome) {
    Reply(request, connection, kept, std::move(outcome));
  };
  // The call is counted before this looks at `draining`, so a drain either waits for it or stops
  // it.
  if (services_.backend.resources.draining)
    verdict.Update(absl::UnavailableError("the server is shutting down"));
  if (!verdict.ok()) return reply(verdict);
  if (fixed) return reply(*std::move(fixed));
  absl::StatusOr<web::Query> query = web::ParseUrl(url);
  if (!query.ok()) return reply(query.status());
  call->Start(*std::move(query), reply);
}

std::shared_ptr<HttpCall> HttpGate::NewCall(CallRecord record) {
  const auto leave = [this](HttpCall* gone) {
    CallRecord ended = gone->record();
    delete gone;
    ended.total = Clock::now() - ended.start;
    reception_.End(ended, /*is_routine=*/false);
    const Lock lock(mutex_);
    if (--calls_ == 0) emptied_.notify_all();
  };
  const Lock lock(mutex_);
  ++calls_;
  return {new HttpCall(services_, loop_, std::move(record)), leave};
}

void HttpGate::Reply(evhttp_request* request, HttpConnection& connection, CallRecord& record,
                     absl::StatusOr<web::Body> outcome) const {
  const auto add = [request](const char* name, const std::string& value) {
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value.c_str());
  };
  record.status = outcome.status();
  int code = outcome.ok() ? 200 : web::HttpCodeOf(record.status);
  web::Body body = outcome.ok() ? *std::move(outcome) : web::ErrorBody(record.status);
  const evhttp_cmd_type command = evhttp_request_get_command(request);
  if (code == 200 && command == EVHTTP_REQ_OPTIONS) code = 204;
  if (body.IsAmong(HeaderOf(request, "if-none-match").value_or(""))) code = 304;
  const bool has_content = code != 204 && code != 304;
  const bool sends_body = has_content && command != EVHTTP_REQ_HEAD;
  record.sent_bytes = sends_body ? body.size() : 0;

  if (has_content) add("Content-Type", body.type());
  if (has_content) add("Content-Length", absl::StrCat(body.size()));
  if (!body.tag().empty()) add("ETag", body.tag());
  if (code == 401) add("WWW-Authenticate", "Bearer");
  if (code == 204 || code == 405) add("Allow", "GET, HEAD, OPTIONS");
  if (const auto delay = RetryDelayOf(record.status))
    add("Retry-After", absl::StrCat(std::chrono::ceil<std::chrono::seconds>(*delay).count()));
  // libevent may have left a body unread, which must not pass for the next request.
  if (HasBody(request) || services_.backend.resources.draining) add("Connection", "close");
  for (const auto& [name, value] : kHeadersOfEveryReply) add(name, value);
  if (const std::string origin = HeaderOf(request, "origin").value_or(""); policy_.Lists(origin)) {
    add("Access-Control-Allow-Origin", origin);
    for (const auto& [name, value] : kHeadersForListedOrigins) add(name, value);
  }
  add(proto::kRequestIdKey, record.request_id);
  if (record.caller != nullptr) add(proto::kUsageKey, record.UsageText());
  connection.Reply(code, sends_body ? &body : nullptr);
}

bool HttpGate::AwaitNoCalls(Clock::time_point deadline) {
  Lock lock(mutex_);
  return emptied_.wait_until(
      lock, deadline, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return calls_ == 0; });
}

}  // namespace tenfold::server
