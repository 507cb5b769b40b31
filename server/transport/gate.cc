#include "server/transport/gate.h"

#include <grpc/grpc_security_constants.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/catalog/catalog.h"
#include "server/telemetry/log.h"
#include "tenfold/proto/rpc/buffer.h"

namespace tenfold::server {
namespace {

constexpr size_t kMaxRequestIdBytes = 64;
constexpr std::chrono::seconds kSlowCall(1);
// Long reductions give way to gRPC's threads and to short ones.
constexpr int kBulkNiceness = 5;

std::optional<std::string> Metadata(const grpc::GenericCallbackServerContext& context,
                                    const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return std::nullopt;
  return std::string(found->second.data(), found->second.size());
}

absl::StatusOr<std::optional<int64_t>> PromisedMessageBytes(
    const grpc::GenericCallbackServerContext& context) {
  const std::optional<std::string> text = Metadata(context, proto::kMessageBytesKey);
  if (!text) return std::nullopt;
  if (int64_t bytes = 0; absl::SimpleAtoi(*text, &bytes) && bytes >= 0) return bytes;
  return InvalidField(proto::kMessageBytesKey, Quoted(*text) + " is not a number of bytes");
}

double Milliseconds(Clock::duration duration) {
  return static_cast<double>(duration / std::chrono::microseconds(1)) / 1000;
}

void LogCall(const Method* method, const CallRecord& record) {
  // A watch lasts until its client leaves.
  const bool watch_ended =
      method != nullptr && method->kind == MethodKind::kWatch && absl::IsCancelled(record.status);
  const bool notable = !watch_ended && (!record.status.ok() || record.total >= kSlowCall);
  const LogLevel level = notable ? LogLevel::kInfo : LogLevel::kDebug;
  if (!IsLogged(level)) return;
  std::vector<LogField> fields = {{"request_id", record.request_id},
                                  {"method", std::string(record.method)},
                                  {"op", std::string(record.op)},
                                  {"dtype", std::string(record.dtype)},
                                  {"status", absl::StatusCodeToString(record.status.code())},
                                  {"received_bytes", record.received_bytes},
                                  {"sent_bytes", record.sent_bytes},
                                  {"total_ms", Milliseconds(record.total)},
                                  {"queued_ms", Milliseconds(record.queued)},
                                  {"compute_ms", Milliseconds(record.compute)}};
  if (!record.status.ok()) {
    fields.push_back({"peer", record.peer});
    fields.push_back({"error", std::string(record.status.message())});
  }
  Log(level, "call", fields);
}

}  // namespace

Gate::Gate(Backend& backend, Metrics& metrics, Access access)
    : backend_(backend),
      metrics_(metrics),
      access_(access),
      quick_(backend.resources.pool.threads(), 0),
      bulk_(backend.resources.pool.threads(), kBulkNiceness,
            backend.resources.pool.threads() * (kBulkStepsPerThread - 1)),
      services_{backend, quick_, bulk_} {}

Call* Gate::Enter(grpc::GenericCallbackServerContext& context, bool health_only) {
  const Method* method = FindMethod(context.method());
  if (health_only && method != nullptr && method->needs_credentials) method = nullptr;
  CallRecord record{.request_id = RequestIdFor(context), .peer = context.peer()};
  if (method != nullptr) record.method = method->name;
  context.AddTrailingMetadata(proto::kRequestIdKey, record.request_id);
  metrics_.CallStarted();

  std::unique_lock lock(mutex_);
  const auto entry = entries_.insert(entries_.end(), {{method, health_only}, std::move(record)});
  const std::shared_ptr<Call> call(new Call(services_, context, entry->record),
                                   [this, entry](Call* gone) {
                                     delete gone;
                                     Leave(entry);
                                   });
  entry->call = call;
  const int64_t calls_of_method = ++calls_by_method_[entry->tally];
  lock.unlock();

  // The call is listed before this looks at `draining`, so a drain either waits for it or stops it.
  absl::Status status = Check(context, method, calls_of_method);
  const absl::StatusOr<std::optional<int64_t>> promised = PromisedMessageBytes(context);
  status.Update(promised.status());
  if (status.ok()) {
    call->Start(*method, *promised);
  } else {
    call->Refuse(std::move(status));
  }
  return call.get();
}

void Gate::Leave(std::list<Entry>::iterator entry) {
  metrics_.CallEnded(entry->record);
  LogCall(entry->tally.first, entry->record);
  const std::lock_guard lock(mutex_);
  --calls_by_method_[entry->tally];
  entries_.erase(entry);
  if (entries_.empty()) emptied_.notify_all();
}

absl::Status Gate::Check(const grpc::GenericCallbackServerContext& context, const Method* method,
                         int64_t calls_of_method) const {
  if (method == nullptr) {
    return absl::UnimplementedError("this port serves no method " + Quoted(context.method()));
  }
  if (method->needs_credentials) {
    TENFOLD_RETURN_IF_ERROR(CheckCredentials(context));
  } else if (const int64_t most = backend_.limits.max_health_calls; calls_of_method > most) {
    return Overloaded(absl::StrCat(most, " such health calls are open already"));
  }
  const bool is_health_check = !method->needs_credentials && method->kind == MethodKind::kUnary;
  if (backend_.resources.draining && !is_health_check)
    return absl::UnavailableError("the server is shutting down");
  return absl::OkStatus();
}

absl::Status Gate::CheckCredentials(const grpc::GenericCallbackServerContext& context) const {
  // The handshake has refused any certificate that is wrong, but lets in callers that show none.
  if (access_.needs_certificate &&
      context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty()) {
    return absl::UnauthenticatedError("this server needs a client certificate");
  }
  if (access_.tokens == nullptr) return absl::OkStatus();
  constexpr char kScheme[] = "Bearer ";
  const std::string header = Metadata(context, "authorization").value_or("");
  if (!absl::StartsWithIgnoreCase(header, kScheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, as 'authorization: Bearer TOKEN'");
  }
  const std::string token(absl::StripAsciiWhitespace(header.substr(sizeof kScheme - 1)));
  if (!access_.tokens->Contains(token)) return absl::UnauthenticatedError("the token is not valid");
  return absl::OkStatus();
}

std::string Gate::RequestIdFor(const grpc::GenericCallbackServerContext& context) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  std::string given = Metadata(context, proto::kRequestIdKey).value_or("");
  if (!given.empty() && given.size() <= kMaxRequestIdBytes &&
      std::ranges::all_of(given, is_plain)) {
    return given;
  }
  return absl::StrCat(id_prefix_, next_id_++);
}

void Gate::Tick(Pressure pressure) {
  std::vector<std::shared_ptr<Call>> calls;  // Dropping one may take the lock.
  {
    const std::lock_guard lock(mutex_);
    for (const Entry& entry : entries_) calls.push_back(entry.call.lock());
  }
  const Clock::time_point now = Clock::now();
  for (std::shared_ptr<Call>& call : calls) {
    if (call != nullptr) std::exchange(call, nullptr)->Tick(now, pressure);
  }
}

bool Gate::AwaitNoCalls(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, deadline, [this] { return entries_.empty(); });
}

}  // namespace tenfold::server
