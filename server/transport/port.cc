#include "server/transport/port.h"

#include <grpcpp/server_builder.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "server/transport/connections.h"

namespace tenfold::server {
namespace {

constexpr Duration kSweepInterval(100);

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
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, timeout);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS,
                             static_cast<int>(limits.connection_idle_timeout.count()));
  // The margin lets new connections in, and idle ones are then closed to pay for them.
  builder.AddChannelArgument("grpc.max_allowed_incoming_connections",
                             static_cast<int>(limits.max_connections * 5 / 4 + 1));
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.max_message_bytes));
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

}  // namespace

absl::Status Port::Listen(const char* flag, Address address, const Limits& limits,
                          std::shared_ptr<grpc::ServerCredentials> credentials) {
  grpc::ServerBuilder builder;
  int bound = 0;
  Configure(limits, builder);
  builder.AddListeningPort(address.ToString(), std::move(credentials), &bound);
  builder.RegisterCallbackGenericService(this);
  // A socket's file is its owner's alone from the first. gRPC removes it when the port closes.
  const bool is_tcp = address.socket_path.empty();
  const mode_t usual_mask = is_tcp ? 0 : umask(0177);
  listening_ = true;
  server_ = builder.BuildAndStart();
  if (!is_tcp) umask(usual_mask);
  if (server_ == nullptr || bound == 0) return CannotListen(flag, address);
  address.port = bound;
  address_ = address.ToString();
  if (is_tcp) {
    sweeper_ = Every(kSweepInterval, [this, bound, most = limits.max_connections] {
      CloseIdlestConnections(bound, most, gate_);
    });
  }
  return absl::OkStatus();
}

void Port::Close(Duration grace) {
  sweeper_ = {};
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + grace);
  server_.reset();
}

}  // namespace tenfold::server
