#include "server/transport/server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "server/access/address.h"
#include "server/access/tls.h"
#include "server/telemetry/log.h"
#include "server/transport/gate.h"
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

absl::Status CheckExposure(const Options& options, const Address& address) {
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
      absl::StatusCode::kFailedPrecondition, "--listen",
      address.ToString() +
          " is beyond loopback, so it needs TLS (--tls-cert and --tls-key) and either "
          "--token-file or --tls-client-ca; --insecure serves it without them");
}

void Configure(const Limits& limits, grpc::ServerBuilder& builder) {
  // Otherwise a second server would share the port without a word, and take half the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A window that grew with use would let callers send whole messages before they are admitted.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             static_cast<int>(limits.receive_window_bytes));
  // A connection may hold most of a frame that no call has been charged for.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE,
                             static_cast<int>(std::min(limits.receive_window_bytes, 2 * kMiB)));
  // A compressed message may expand far past what it was charged.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // Find dead links, and let clients look for them as often as they like.
  const auto timeout = static_cast<int>(limits.keepalive_timeout.count());
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS,
                             static_cast<int>(limits.keepalive_interval.count()));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeout);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", timeout);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 50);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

struct Port {
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

absl::StatusOr<Port> Listen(const char* flag, Address address, const Limits& limits,
                            std::shared_ptr<grpc::ServerCredentials> credentials,
                            grpc::CallbackGenericService& service) {
  grpc::ServerBuilder builder;
  Configure(limits, builder);
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.max_message_bytes));
  int port = 0;
  builder.AddListeningPort(address.ToString(), std::move(credentials), &port);
  builder.RegisterCallbackGenericService(&service);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr || port == 0) return CannotListen(flag, address);
  address.port = port;
  return Port{std::move(server), address.ToString()};
}

}  // namespace

struct Server::Parts {
  explicit Parts(std::unique_ptr<Backend> created)
      : backend(std::move(created)), metrics(*backend) {}

  ~Parts() { Close(0s); }

  absl::Status LoadCredentials(const Options& options) {
    if (!options.token_file.empty())
      TENFOLD_RETURN_IF_ERROR(tokens.emplace(options.token_file).Reload().status());
    if (!options.tls_cert.empty())
      TENFOLD_RETURN_IF_ERROR(certificates.emplace(options).Reload().status());
    reloader = Every(options.reload_interval, [this] {
      if (tokens) ReportReload("tokens", tokens->Reload(), token_error);
      if (certificates) ReportReload("certificates", certificates->Reload(), certificate_error);
    });
    return absl::OkStatus();
  }

  void ReportReload(const char* what, const absl::StatusOr<bool>& changed,
                    absl::Status& last_error) {
    const bool is_news = std::exchange(last_error, changed.status()) != changed.status();
    if (changed.ok()) {
      if (*changed || is_news) Log(LogLevel::kInfo, "reloaded", {{"what", std::string(what)}});
      return;
    }
    metrics.ReloadFailed();
    if (!is_news) return;
    Log(LogLevel::kError, "reload_failed",
        {{"what", std::string(what)}, {"error", std::string(changed.status().message())}});
  }

  absl::Status OpenPorts(const Options& options, const Address& address) {
    if (options.metrics_listen != kOff) {
      TENFOLD_ASSIGN_OR_RETURN(Address bound,
                               ResolveAddress(options.metrics_listen, "--metrics-listen"));
      TENFOLD_ASSIGN_OR_RETURN(bound.port, metrics.Listen(bound));
      metrics_address = bound.ToString();
    }
    TENFOLD_ASSIGN_OR_RETURN(main, Listen("--listen", address, backend->limits,
                                          certificates ? certificates->MakeCredentials()
                                                       : grpc::InsecureServerCredentials(),
                                          gate->service()));
    if (options.health_listen == kOff) return absl::OkStatus();
    TENFOLD_ASSIGN_OR_RETURN(const Address wanted,
                             ResolveAddress(options.health_listen, "--health-listen"));
    Limits limits = backend->limits;
    limits.max_message_bytes = limits.receive_window_bytes = kHealthMessageBytes;
    TENFOLD_ASSIGN_OR_RETURN(
        health, Listen("--health-listen", wanted, limits, grpc::InsecureServerCredentials(),
                       gate->health_only_service()));
    return absl::OkStatus();
  }

  void Tick(const MemoryProbe& probe) {
    const int64_t limit = backend->limits.memory_bytes;
    const int64_t steps_over = probe ? (probe(limit) - limit) / kPressureStepBytes : 0;
    const auto now = static_cast<Pressure>(std::clamp<int64_t>(steps_over, 0, 2));
    if (std::exchange(pressure, now) == Pressure::kNone && now != Pressure::kNone) {
      Log(LogLevel::kWarning, "over_memory_limit");
    }
    gate->Tick(pressure);
    backend->resources.store.Expire(Clock::now());
  }

  void Close(Duration grace) {
    for (Port* port : {&main, &health}) {
      if (port->server != nullptr) port->server->Shutdown(std::chrono::system_clock::now() + grace);
      port->server.reset();
    }
    // Steps that were running when their calls were cancelled stop at their next check.
    while (gate && !gate->AwaitNoCalls(Clock::now() + 1s)) {
    }
  }

  const std::unique_ptr<Backend> backend;
  Metrics metrics;
  std::string metrics_address;
  std::optional<Tokens> tokens;
  std::optional<Certificates> certificates;
  absl::Status token_error;
  absl::Status certificate_error;
  std::optional<Gate> gate;
  Port main;
  Port health;
  Pressure pressure = Pressure::kNone;
  std::jthread reloader;
  std::jthread ticker;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, MemoryProbe probe) {
  TENFOLD_ASSIGN_OR_RETURN(const Address address, ResolveAddress(options.listen, "--listen"));
  TENFOLD_RETURN_IF_ERROR(CheckExposure(options, address));
  TENFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, Backend::Create(options));
  auto parts = std::make_unique<Parts>(std::move(backend));
  TENFOLD_RETURN_IF_ERROR(parts->LoadCredentials(options));
  parts->gate.emplace(
      *parts->backend, parts->metrics,
      Gate::Access{parts->tokens ? &*parts->tokens : nullptr, !options.tls_client_ca.empty()});
  parts->ticker =
      Every(kTickInterval, [&self = *parts, probe = std::move(probe)] { self.Tick(probe); });
  TENFOLD_RETURN_IF_ERROR(parts->OpenPorts(options, address));

  Log(LogLevel::kInfo, "listening",
      {{"address", parts->main.address},
       {"metrics_address", parts->metrics_address},
       {"health_address", parts->health.address},
       {"version", std::string(TENFOLD_VERSION)},
       {"simd_target", SimdTarget()},
       {"threads", int64_t{parts->backend->resources.pool.threads()}},
       {"memory_limit_bytes", parts->backend->limits.memory_bytes},
       {"max_message_bytes", parts->backend->limits.max_message_bytes},
       {"tls", parts->certificates.has_value()},
       {"tokens", parts->tokens.has_value()},
       {"client_certificates", !options.tls_client_ca.empty()}});
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Server::~Server() = default;

const std::string& Server::address() const { return parts_->main.address; }
const std::string& Server::metrics_address() const { return parts_->metrics_address; }
const std::string& Server::health_address() const { return parts_->health.address; }
Backend& Server::backend() { return *parts_->backend; }

bool Server::Drain() {
  parts_->backend->resources.draining = true;
  Log(LogLevel::kInfo, "draining");
  const bool all_ended =
      parts_->gate->AwaitNoCalls(Clock::now() + parts_->backend->limits.drain_timeout);
  parts_->Close(all_ended ? kGoodbyeTime : 0s);
  Log(all_ended ? LogLevel::kInfo : LogLevel::kWarning, "stopped",
      {{"cancelled_calls", !all_ended}});
  return all_ended;
}

}  // namespace tenfold::server
