// Ports, connections and what gRPC itself is told to refuse.
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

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
  options.limits.keepalive_timeout = 2s;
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

bool IsClosed(const Descriptor& connection) {
  pollfd polled{connection.get(), POLLRDHUP};
  return poll(&polled, 1, 0) == 1;
}

TEST(Transport, SilentConnectionsAreClosedToMakeRoomAndBusyOnesAreNot) {
  server::Options options = TestOptions();
  options.limits.max_connections = 8;
  options.limits.keepalive_timeout = 10min;
  TestServer server(options);
  RawCall busy(Dial(server.address()), "Reduce");
  ASSERT_TRUE(Eventually([&] { return server.Metric("tenfold_calls_in_flight") == 1; }));
  std::vector<Descriptor> silent(40);
  for (Descriptor& connection : silent) connection = Connect(server.address());
  EXPECT_TRUE(Eventually([&] { return std::ranges::count_if(silent, IsClosed) >= 40 - 7; }));
  EXPECT_EQ(FirstValue(ResultOf(Reduce(Dial(server.address()), SumOfOnes(2)))), 2);
  EXPECT_EQ(FirstValue(ResultOf(busy.Write(SumOfOnes(3)).ReadReply<v1::ReduceResponse>())), 3);
}

TEST(Transport, AConnectionMustShakeHandsInTime) {
  server::Options options = TestOptions();
  options.limits.keepalive_timeout = 100ms;
  const TestServer server(options);
  const Descriptor silent = Connect(server.address());
  EXPECT_TRUE(Eventually([&] { return IsClosed(silent); }));
}

TEST(Transport, AConnectionWithNoCallIsClosedInTime) {
  server::Options options = TestOptions();
  options.limits.connection_idle_timeout = 100ms;
  const TestServer server(options);
  const Channel channel = Dial(server.address());
  ASSERT_TRUE(Eventually([&] { return Reduce(channel, SumOfOnes(1)).ok(); }));
  EXPECT_TRUE(Eventually([&] { return channel->GetState(false) == GRPC_CHANNEL_IDLE; }));
}

class UnixSocket : public ::testing::Test {
 protected:
  UnixSocket() { options_.listen = "unix:" + path_; }
  absl::Status StartError() { return server::Server::Start(options_).status(); }
  double SumOfThree() { return FirstValue(ResultOf(Reduce(Dial("unix:" + path_), SumOfOnes(3)))); }

  TempDirectory files_;
  const std::string path_ = files_.path() / "my socket";
  server::Options options_ = TestOptions();
};

TEST_F(UnixSocket, ItServesItsOwnerOnlyAndIsRemovedAtTheEnd) {
  using std::filesystem::perms;
  options_.listen = "unix://" + path_;
  {
    const TestServer server(options_);
    EXPECT_EQ(server.address(), "unix:" + path_);
    EXPECT_EQ(std::filesystem::status(path_).permissions(), perms::owner_read | perms::owner_write);
    EXPECT_EQ(SumOfThree(), 3);
  }
  EXPECT_FALSE(std::filesystem::exists(path_));
}

TEST_F(UnixSocket, AStaleSocketIsReplacedAndALiveOneIsNot) {
  sockaddr_un name{.sun_family = AF_UNIX};
  path_.copy(name.sun_path, path_.size());
  ASSERT_EQ(bind(Descriptor(socket(AF_UNIX, SOCK_STREAM, 0)).get(),
                 reinterpret_cast<sockaddr*>(&name), sizeof name),
            0);
  const TestServer server(options_);
  EXPECT_TRUE(IsError(StartError(), StatusCode::kUnavailable, "--listen", "in use"));
  EXPECT_EQ(SumOfThree(), 3);
}

TEST_F(UnixSocket, TokensStillApply) {
  options_.token_file = files_.Write("tokens", "right");
  const TestServer server(options_);
  const Channel channel = Dial(server.address());
  EXPECT_EQ(Reduce(channel, SumOfOnes(1)).status().code(), StatusCode::kUnauthenticated);
  EXPECT_TRUE(Reduce(channel, SumOfOnes(1), {{"authorization", "Bearer right"}}).ok());
}

TEST_F(UnixSocket, ABadPathIsAStartUpError) {
  files_.Write("my socket", "precious");
  EXPECT_TRUE(IsError(StartError(), StatusCode::kInvalidArgument, "--listen", "not a socket"));
  EXPECT_EQ(std::filesystem::file_size(path_), 8);
  for (const std::string& bad : {std::string(), path_ + std::string(108, 'a'), path_ + "?a"}) {
    options_.listen = "unix:" + bad;
    EXPECT_TRUE(IsError(StartError(), StatusCode::kInvalidArgument, "--listen", "107 bytes"));
  }
  options_.listen = "unix:" + (files_.path() / "absent/socket").string();
  EXPECT_TRUE(IsError(StartError(), StatusCode::kUnavailable, "--listen", "folder"));
}

TEST(Transport, IdleConnectionsDoNotBlockScrapes) {
  TestServer server;
  std::vector<Descriptor> idle(10);  // More than it has threads.
  for (Descriptor& connection : idle) connection = Connect(server.server().metrics_address());
  EXPECT_EQ(server.Metric("tenfold_threads"), 2);
}

}  // namespace
}  // namespace tenfold::testing
