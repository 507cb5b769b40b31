#include "server/transport/server.h"

#include <algorithm>
#include <utility>

#include "server/telemetry/log.h"
#include "tenfold/core/simd/target.h"

namespace tenfold::server {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTickInterval = 20ms;
// How long connections get to close in good order once no call is left.
constexpr Duration kGoodbyeTime = 1s;
// The limit does not count the program itself, so real memory may exceed it by about this much.
constexpr int64_t kPressureStepBytes = 32 * kMiB;
constexpr int kHealthMessageBytes = 16 * kKiB;
constexpr char kOff[] = "off";

absl::Status CheckExposure(const Options& options, const Address& address, const char* flag) {
  const bool tls = !options.tls_cert.empty();
  if (tls == options.tls_key.empty()) {
    return InvalidField(tls ? "--tls-key" : "--tls-cert",
                        "TLS needs both --tls-cert and --tls-key");
  }
  if (!tls && !options.tls_client_ca.empty()) {
    return InvalidField("--tls-client-ca", "client certificates need --tls-cert and --tls-key too");
  }
  const bool knows_callers = !options.token_file.empty() || !options.tls_client_ca.empty();
  if (address.is_loopback || options.insecure || (tls && knows_callers)) return absl::OkStatus();
  return FieldError(
      absl::StatusCode::kFailedPrecondition, flag,
      address.ToString() +
          " is beyond loopback, so it needs TLS (--tls-cert and --tls-key) and either "
          "--token-file or --tls-client-ca; --insecure serves it without them");
}

}  // namespace

Server::Server(const Options& options, std::unique_ptr<Backend> backend, Sensors sensors)
    : backend_(std::move(backend)),
      sensors_(std::move(sensors)),
      tokens_(options.token_file, *backend_),
      mounts_(backend_->resources.anyone->sources.places(), options.mount_check_interval),
      metrics_(*backend_, tokens_, mounts_),
      certificates_(options),
      reception_(*backend_, metrics_, options.token_file.empty() ? nullptr : &tokens_,
                 !options.tls_client_ca.empty()),
      gate_(*backend_, reception_),
      ticker_(Every(kTickInterval, [this] { Tick(); })) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, Sensors sensors) {
  TENFOLD_ASSIGN_OR_RETURN(const Address address, ResolveAddress(options.listen, "--listen"));
  TENFOLD_RETURN_IF_ERROR(CheckExposure(options, address, "--listen"));
  TENFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, Backend::Create(options));
  std::unique_ptr<Server> server(new Server(options, std::move(backend), std::move(sensors)));
  TENFOLD_RETURN_IF_ERROR(server->LoadCredentials(options));
  server->mounts_.Start();
  TENFOLD_RETURN_IF_ERROR(server->OpenPorts(options, address));
  Log(LogLevel::kInfo, "listening",
      {{"address", server->address()},
       {"metrics_address", server->metrics_address()},
       {"health_address", server->health_address()},
       {"http_address", server->http_address()},
       {"version", std::string(TENFOLD_VERSION)},
       {"simd_target", SimdTarget()},
       {"threads", int64_t{server->backend().resources.pool.threads()}},
       {"memory_limit_bytes", server->backend().limits.memory_bytes},
       {"max_message_bytes", server->backend().limits.max_message_bytes},
       {"tls", !options.tls_cert.empty()},
       {"tokens", !options.token_file.empty()},
       {"client_certificates", !options.tls_client_ca.empty()}});
  return server;
}

absl::Status Server::LoadCredentials(const Options& options) {
  const bool has_tokens = !options.token_file.empty();
  const bool has_tls = !options.tls_cert.empty();
  if (has_tokens) TENFOLD_RETURN_IF_ERROR(tokens_.Reload().status());
  if (has_tls) TENFOLD_RETURN_IF_ERROR(certificates_.Reload().status());
  reloader_ =
      Every(options.reload_interval, [=, this, last = std::array<absl::Status, 2>()]() mutable {
        if (has_tokens) ReportReload("tokens", tokens_.Reload(), last[0]);
        if (has_tls) ReportReload("certificates", certificates_.Reload(), last[1]);
      });
  return absl::OkStatus();
}

void Server::ReportReload(const char* what, const absl::StatusOr<bool>& changed,
                          absl::Status& last) {
  const bool is_news = std::exchange(last, changed.status()) != changed.status();
  if (changed.ok()) {
    if (*changed || is_news) Log(LogLevel::kInfo, "reloaded", {{"what", std::string(what)}});
    return;
  }
  metrics_.ReloadFailed();
  if (!is_news) return;
  Log(LogLevel::kError, "reload_failed",
      {{"what", std::string(what)}, {"error", std::string(changed.status().message())}});
}

absl::Status Server::OpenPorts(const Options& options, const Address& address) {
  if (options.metrics_listen != kOff) {
    TENFOLD_ASSIGN_OR_RETURN(metrics_address_, metrics_.Listen(options.metrics_listen));
  }
  if (options.http_listen != kOff) {
    TENFOLD_ASSIGN_OR_RETURN(const Address wanted,
                             ResolveAddress(options.http_listen, "--http-listen"));
    TENFOLD_RETURN_IF_ERROR(CheckExposure(options, wanted, "--http-listen"));
    TENFOLD_RETURN_IF_ERROR(http_.Listen(options, wanted));
  }
  const auto plaintext = grpc::InsecureServerCredentials();
  Limits limits = backend_->limits;
  TENFOLD_RETURN_IF_ERROR(
      main_.Listen("--listen", address, limits,
                   options.tls_cert.empty() ? plaintext : certificates_.MakeCredentials()));
  if (options.health_listen == kOff) return absl::OkStatus();
  TENFOLD_ASSIGN_OR_RETURN(const Address wanted,
                           ResolveAddress(options.health_listen, "--health-listen"));
  limits.max_message_bytes = limits.receive_window_bytes = kHealthMessageBytes;
  limits.max_connections = limits.max_connections / 8 + 4;
  return health_.Listen("--health-listen", wanted, limits, plaintext);
}

void Server::Tick() {
  const Lock lock(tick_mutex_);
  const int64_t limit = backend_->limits.memory_bytes;
  const int64_t over = sensors_.memory ? sensors_.memory(limit) - limit : 0;
  const auto pressure = static_cast<Pressure>(std::clamp<int64_t>(over / kPressureStepBytes, 0, 2));
  if (std::exchange(pressure_, pressure) == Pressure::kNone && pressure != Pressure::kNone) {
    Log(LogLevel::kWarning, "over_memory_limit");
  }
  const Clock::time_point now = sensors_.now();
  const double seconds = Seconds(now - std::exchange(last_tick_, now));
  http_.Tick(seconds, gate_.Tick(seconds, pressure));
  backend_->resources.store.Expire(now);
}

bool Server::Drain() {
  backend_->resources.draining = true;
  Log(LogLevel::kInfo, "draining");
  const Clock::time_point deadline = Clock::now() + backend_->limits.drain_timeout;
  const bool all_ended =
      gate_.AwaitNoCalls(backend_->limits.drain_timeout) && http_.AwaitNoCalls(deadline);
  http_.Close();
  for (Port* port : {&main_, &health_}) port->Close(all_ended ? kGoodbyeTime : 0s);
  Log(all_ended ? LogLevel::kInfo : LogLevel::kWarning, "stopped",
      {{"cancelled_calls", !all_ended}});
  return all_ended;
}

}  // namespace tenfold::server
