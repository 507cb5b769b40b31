#include "server/transport/gate.h"

#include <grpc/grpc_security_constants.h>

#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/catalog/catalog.h"
#include "tenfold/proto/rpc/buffer.h"

namespace tenfold::server {
namespace {

constexpr Method kUnknownMethod{.name = "unknown"};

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

}  // namespace

Gate::Gate(Backend& backend, Reception& reception)
    : reception_(reception),
      services_{backend,
                ThreadPool(backend.resources.pool.threads(), {.callers_always_compute = false}),
                CallThreads(backend.limits.max_bulk_steps(backend.resources.pool.threads()),
                            /*kept=*/2, kBulkNiceness)} {
  // A thread inherits its creator's niceness and cannot lower it, so these start from here.
  services_.quick.Post([] {});
}

// Steps that were running when their calls were cancelled stop at their next check.
Gate::~Gate() {
  Lock lock(mutex_);
  while (!entries_.empty()) emptied_.wait(lock);
}

Call* Gate::Enter(grpc::GenericCallbackServerContext& context, bool health_only) {
  const Method* method = FindMethod(context.method());
  if (method == nullptr || (health_only && method->needs_credentials)) method = &kUnknownMethod;
  const auto headers = [&](const char* name) { return Metadata(context, name); };
  // The handshake has refused any certificate that is wrong, but lets in callers that show none.
  const auto has_certificate = [&] {
    return !context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty();
  };
  CallRecord record = reception_.Begin(method->name, context.peer(), headers);
  absl::Status verdict;
  if (method->needs_credentials) verdict = reception_.Identify(headers, has_certificate, record);
  context.AddTrailingMetadata(proto::kRequestIdKey, record.request_id);
  const absl::StatusOr<std::optional<int64_t>> promised = PromisedMessageBytes(context);

  Lock lock(mutex_);
  const auto entry = entries_.insert(entries_.end(), {{method, health_only}, std::move(record)});
  const std::shared_ptr<Call> call(
      new Call(services_, context, entry->record, *method, promised.value_or(std::nullopt)),
      [this, entry](Call* gone) {
        delete gone;
        Leave(entry);
      });
  entry->call = call;
  const int64_t calls_of_method = ++calls_by_method_[entry->tally];
  lock.unlock();

  // The call is listed before this looks at `draining`, so a drain either waits for it or stops it.
  verdict.Update(Check(context, *method, calls_of_method));
  call->Start(verdict.ok() ? promised.status() : verdict);
  return call.get();
}

void Gate::Leave(std::list<Entry>::iterator entry) {
  // A watch lasts until its client leaves.
  reception_.End(entry->record, entry->tally.first->kind == MethodKind::kWatch &&
                                    absl::IsCancelled(entry->record.status));
  const Lock lock(mutex_);
  --calls_by_method_[entry->tally];
  entries_.erase(entry);
  if (entries_.empty()) emptied_.notify_all();
}

absl::Status Gate::Check(const grpc::GenericCallbackServerContext& context, const Method& method,
                         int64_t calls_of_method) const {
  const Backend& backend = services_.backend;
  if (&method == &kUnknownMethod) {
    return absl::UnimplementedError("this port serves no method " + Quoted(context.method()));
  }
  if (const int64_t most = backend.limits.max_health_calls;
      !method.needs_credentials && calls_of_method > most) {
    return Overloaded(absl::StrCat(most, " such health calls are open already"));
  }
  const bool is_health_check = !method.needs_credentials && method.kind == MethodKind::kUnary;
  if (backend.resources.draining && !is_health_check)
    return absl::UnavailableError("the server is shutting down");
  return absl::OkStatus();
}

bool Gate::Tick(double seconds, Pressure pressure) {
  std::vector<std::shared_ptr<Call>> calls;  // Dropping one may take the lock.
  {
    const Lock lock(mutex_);
    for (const Entry& entry : entries_) calls.push_back(entry.call.lock());
  }
  const MemoryBudget::Usage memory = services_.backend.budget.usage();
  const bool others_wait =
      services_.has_refused.exchange(false) || memory.queued_calls > memory.calls_at_quota;
  for (std::shared_ptr<Call>& call : calls) {
    if (call != nullptr) std::exchange(call, nullptr)->Tick(seconds, others_wait, pressure);
  }
  return others_wait;
}

bool Gate::AwaitNoCalls(Duration patience) {
  Lock lock(mutex_);
  return emptied_.wait_for(
      lock, patience, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return entries_.empty(); });
}

std::set<std::string> Gate::BusyPeers() {
  std::set<std::string> peers;
  const Lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.tally.first->needs_credentials) peers.insert(entry.record.peer);
  }
  return peers;
}

}  // namespace tenfold::server
