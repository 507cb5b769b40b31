// Ports, connections and what gRPC itself is told to refuse.
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <thread>

#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

using namespace std::chrono_literals;

// Relays one connection on loopback, until it is cut: then it swallows what either side sends.
class Link {
 public:
  explicit Link(const std::string& target) : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in bound{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof bound;
    EXPECT_EQ(bind(listener_.get(), reinterpret_cast<sockaddr*>(&bound), size), 0);
    EXPECT_EQ(listen(listener_.get(), 1), 0);
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&bound), &size);
    address_ = "127.0.0.1:" + std::to_string(ntohs(bound.sin_port));
    relay_ = std::jthread([this, target](const std::stop_token& stop) { Relay(target, stop); });
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  void Cut() { cut_ = true; }

 private:
  void Relay(const std::string& target, const std::stop_token& stop) {
    const std::array ends = {Descriptor(accept(listener_.get(), nullptr, nullptr)),
                             Connect(target)};
    std::array<pollfd, 2> polled = {{{ends[0].get(), POLLIN}, {ends[1].get(), POLLIN}}};
    while (!stop.stop_requested() && poll(polled.data(), polled.size(), 10) >= 0) {
      for (const int from : {0, 1}) {
        if (polled[from].revents == 0) continue;
        char buffer[4096];
        const ssize_t size = recv(ends[from].get(), buffer, sizeof buffer, 0);
        if (size <= 0) return;
        if (!cut_) send(ends[1 - from].get(), buffer, size, MSG_NOSIGNAL);
      }
    }
  }

  Descriptor listener_;
  std::string address_;
  std::atomic<bool> cut_ = false;
  std::jthread relay_;
};

TEST(Transport, APortInUseIsAStartUpError) {
  TestServer first;
  server::Options options = TestOptions();
  options.listen = first.address();
  EXPECT_TRUE(IsError(server::Server::Start(options).status(), StatusCode::kUnavailable, "--listen",
                      first.address()));
  options = TestOptions();
  options.metrics_listen = first.server().metrics_address();
  EXPECT_TRUE(IsError(server::Server::Start(options).status(), StatusCode::kUnavailable,
                      "--metrics-listen", "in use"));
}

TEST(Transport, AnAddressNeedsAHostAndAPort) {
  server::Options options = TestOptions();
  for (const char* address : {"50051", ":50051", "127.0.0.1:", "127.0.0.1:65536"}) {
    options.listen = address;
    EXPECT_TRUE(IsError(server::Server::Start(options).status(), StatusCode::kInvalidArgument,
                        "--listen", "HOST:PORT"));
  }
}

TEST(Transport, AMessageOverTheLimitIsRefused) {
  server::Options options = TestOptions();
  options.limits.max_message_bytes = kMiB;
  TestServer server(options);
  const Channel channel = Dial(server.address());
  EXPECT_TRUE(IsError(Reduce(channel, SumOfOnes(kMiB)).status(), StatusCode::kResourceExhausted, "",
                      "1048576"));
  // The read that fails must not pass for the end of the stream.
  v1::PutRequest extra;
  extra.set_data(std::string(kMiB, 'a'));
  RawCall put(channel, "Put");
  put.Write(Parse<v1::PutRequest>("header { tensor { dtype: DTYPE_INT8 } } data: 'a'"))
      .Write(extra)
      .Close();
  EXPECT_EQ(put.Finish().code(), StatusCode::kResourceExhausted);
  EXPECT_TRUE(server.BecomesIdle());
  EXPECT_EQ(server.Metric("tenfold_stored_tensors"), 0);
}

TEST(Transport, CompressedRequestsAreNotInflated) {
  TestServer server;
  grpc::ChannelArguments arguments;
  arguments.SetCompressionAlgorithm(GRPC_COMPRESS_GZIP);
  const absl::Status status =
      Reduce(Dial(server.address(), nullptr, arguments), SumOfOnes(8 * kMiB)).status();
  EXPECT_EQ(status.code(), StatusCode::kUnimplemented) << status;
  EXPECT_TRUE(server.BecomesIdle());
  EXPECT_LT(server.Metric(R"(tenfold_received_bytes_total{method="Reduce"})"), kMiB);
}

TEST(Transport, ADeadLinkFreesItsCalls) {
  server::Options options = TestOptions();
  options.limits.keepalive_interval = 200ms;
  options.limits.keepalive_timeout = 500ms;
  options.limits.upload_timeout = 10min;
  TestServer server(options);
  Link link(server.address());
  const RawCall call(Dial(link.address()), "ReduceStream");
  ASSERT_TRUE(Eventually([&] { return server.Metric("tenfold_calls_in_flight") == 1; }));
  link.Cut();
  EXPECT_TRUE(server.BecomesIdle());
}

TEST(Transport, AClientMayPingOften) {
  TestServer server;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 150);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  RawCall call(Dial(server.address(), nullptr, arguments), "Reduce");
  std::this_thread::sleep_for(1200ms);  // By default the third early ping would end the call.
  EXPECT_EQ(FirstValue(ResultOf(call.Write(SumOfOnes(3)).ReadReply<v1::ReduceResponse>())), 3);
}

TEST(Transport, IdleConnectionsDoNotBlockScrapes) {
  TestServer server;
  std::vector<Descriptor> idle(10);  // More than it has threads.
  for (Descriptor& connection : idle) connection = Connect(server.server().metrics_address());
  EXPECT_EQ(server.Metric("tenfold_threads"), 2);
}

}  // namespace
}  // namespace tenfold::testing
