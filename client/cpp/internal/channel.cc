#include "client/cpp/internal/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/tls_credentials_options.h>

#include <algorithm>
#include <climits>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/internal/target.h"

namespace tenfold::client_internal {
namespace {

constexpr unsigned kCertificateRefreshSeconds = 1;

// The health check takes a draining replica out of the rotation.
constexpr char kServiceConfig[] = R"({"healthCheckConfig": {"serviceName": ""}})";

absl::Status CheckToken(const ClientOptions& options, bool local) {
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return InvalidField("token", "it may hold only printable ASCII, without spaces");
  }
  if (options.token.empty() || options.tls || local || options.allow_insecure_token) {
    return absl::OkStatus();
  }
  return InvalidField(
      "token", "it would travel in clear beyond loopback; use TLS, or allow an insecure token");
}

// gRPC would only log a bad file, and then fail every handshake.
absl::Status CheckPem(const std::string& path, const char* label, const char* field) {
  if (path.empty()) return absl::OkStatus();
  std::ifstream file(path);
  if (!file) return InvalidField(field, absl::StrCat("cannot read ", path));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);  // OpenSSL skips a byte order mark.
    if (line.starts_with("-----BEGIN") && line.find(label) != std::string::npos)
      return absl::OkStatus();
  }
  return InvalidField(field, absl::StrCat(path, " holds no ", label, " in PEM format"));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ClientOptions& options) {
  if (!options.tls) return grpc::InsecureChannelCredentials();
  const TlsOptions& tls = *options.tls;
  if (tls.cert_file.empty() != tls.key_file.empty()) {
    return InvalidField("tls", "a client certificate and its key must be given together");
  }
  TENFOLD_RETURN_IF_ERROR(CheckPem(tls.ca_file, "CERTIFICATE", "tls.ca_file"));
  TENFOLD_RETURN_IF_ERROR(CheckPem(tls.cert_file, "CERTIFICATE", "tls.cert_file"));
  TENFOLD_RETURN_IF_ERROR(CheckPem(tls.key_file, "PRIVATE KEY", "tls.key_file"));

  grpc::experimental::TlsChannelCredentialsOptions watched;
  // gRPC 1.51 has none of the calls that replace these.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  if (!tls.ca_file.empty() || !tls.cert_file.empty()) {
    watched.set_certificate_provider(
        std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
            tls.key_file, tls.cert_file, tls.ca_file, kCertificateRefreshSeconds));
  }
  if (!tls.ca_file.empty()) watched.watch_root_certs();
  if (!tls.cert_file.empty()) watched.watch_identity_key_cert_pairs();
#pragma GCC diagnostic pop
  return grpc::experimental::TlsCredentials(watched);
}

grpc::ChannelArguments Arguments(const ClientOptions& options, const Target& target) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(INT_MAX);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // gRPC's own 30 s would leave a client with the addresses from before a rolling update.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // These free a call, and the caller's memory with it, from a peer that has gone silent.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A proxy would take a loopback call, and its token, off this machine. And gRPC would ask it for
  // a whole list of replicas as if that were one host.
  if (target.IsLocal() || target.IsList()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  } else if (options.tls && !target.server_name.empty()) {
    arguments.SetSslTargetNameOverride(target.server_name);
  }
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // Call::Retrying does it: gRPC can lose a message, or abort, when it replays a stream.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  if (options.retry) arguments.SetServiceConfigJSON(kServiceConfig);
  return arguments;
}

}  // namespace

absl::StatusOr<Channels> OpenChannels(const std::string& target, const ClientOptions& options) {
  TENFOLD_ASSIGN_OR_RETURN(const Target parsed, ParseTarget(target));
  TENFOLD_RETURN_IF_ERROR(CheckToken(options, parsed.IsLocal()));
  TENFOLD_ASSIGN_OR_RETURN(const auto credentials, Credentials(options));

  grpc::ChannelArguments balanced = Arguments(options, parsed);
  balanced.SetLoadBalancingPolicyName("round_robin");
  grpc::ChannelArguments pinned = Arguments(options, parsed);
  pinned.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
  return Channels{grpc::CreateCustomChannel(parsed.uri, credentials, balanced),
                  grpc::CreateCustomChannel(parsed.uri, credentials, pinned)};
}

}  // namespace tenfold::client_internal
