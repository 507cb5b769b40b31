#include "server/transport/reception.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/telemetry/log.h"
#include "tenfold/proto/metadata.h"

namespace tenfold::server {
namespace {

constexpr size_t kMaxRequestIdBytes = 64;

bool IsRequestId(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return !text.empty() && text.size() <= kMaxRequestIdBytes && std::ranges::all_of(text, is_plain);
}

// W3C Trace Context: VERSION-TRACE-SPAN-FLAGS in lower-case hexadecimal. A later version may add
// fields, and a header that is malformed is ignored.
void NoteTrace(std::string_view header, CallRecord& record) {
  constexpr std::string_view kForm = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const auto fits = [](char c, char form) {
    return form == '-' ? c == '-' : absl::ascii_isxdigit(c) && !absl::ascii_isupper(c);
  };
  if (!std::ranges::equal(header.substr(0, kForm.size()), kForm, fits)) return;
  const bool has_more = header.size() > kForm.size();
  if (header.starts_with("ff") ||
      (has_more && (header.starts_with("00") || header[kForm.size()] != '-'))) {
    return;
  }
  const std::string_view trace = header.substr(3, 32);
  const std::string_view span = header.substr(36, 16);
  const auto is_zero = [](std::string_view id) {
    return id.find_first_not_of('0') == std::string_view::npos;
  };
  if (is_zero(trace) || is_zero(span)) return;
  record.trace_id = trace;
  record.parent_span_id = span;
  record.is_sampled = std::string_view("13579bdf").find(header[54]) != std::string_view::npos;
}

}  // namespace

Reception::Reception(const Backend& backend, Metrics& metrics, const Tokens* tokens,
                     bool needs_certificate)
    : backend_(backend),
      metrics_(metrics),
      tokens_(tokens),
      needs_certificate_(needs_certificate) {}

CallRecord Reception::Begin(std::string_view method, std::string peer, Headers headers) {
  CallRecord record{.request_id = headers(proto::kRequestIdKey).value_or(""),
                    .method = method,
                    .peer = std::move(peer)};
  if (!IsRequestId(record.request_id)) record.request_id = absl::StrCat(id_prefix_, next_id_++);
  if (const std::optional<std::string> trace = headers(proto::kTraceParentKey)) {
    NoteTrace(*trace, record);
  }
  metrics_.CallStarted();
  return record;
}

absl::Status Reception::Identify(Headers headers, absl::FunctionRef<bool()> has_certificate,
                                 CallRecord& record) const {
  if (needs_certificate_ && !has_certificate()) {
    return absl::UnauthenticatedError("this server needs a client certificate");
  }
  if (tokens_ == nullptr) {
    record.caller = backend_.resources.anyone;
    return absl::OkStatus();
  }
  constexpr char kScheme[] = "Bearer ";
  const std::string header = headers("authorization").value_or("");
  if (!absl::StartsWithIgnoreCase(header, kScheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, as 'authorization: Bearer TOKEN'");
  }
  record.caller =
      tokens_->Find(std::string(absl::StripAsciiWhitespace(header.substr(sizeof kScheme - 1))));
  if (record.caller == nullptr) return absl::UnauthenticatedError("the token is not valid");
  return absl::OkStatus();
}

void Reception::End(const CallRecord& record, bool is_routine) {
  metrics_.CallEnded(record);
  LogCall(record, is_routine);
}

}  // namespace tenfold::server
