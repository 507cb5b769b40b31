// Deadlines, cancellation, asynchronous calls, retries, replicas and credentials.
#include <sys/mman.h>

#include <thread>

#include "tests/client/fixture.h"

namespace tenfold::testing {
namespace {

using std::chrono::milliseconds;

// Large enough to stream, and to wait while TestServer::FillMemory holds the memory.
constexpr int64_t kLarge = 1 << 20;

TEST(ClientDeadline, EndsAWaitingCallAfterWhichItsMemoryMayGo) {
  Served served;
  const auto full = served.server.FillMemory();
  for (const Transport transport : {Transport::kUnary, Transport::kStream}) {
    constexpr size_t kBytes = 32 << 20;
    void* memory = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const auto input =
        TensorView::Of(std::span(static_cast<const uint8_t*>(memory), kBytes), {kBytes});
    const absl::Status status =
        served.client.Reduce(input, kSum, {.timeout = milliseconds(50), .transport = transport})
            .status();
    munmap(memory, kBytes);
    EXPECT_TRUE(absl::IsDeadlineExceeded(status)) << status;
  }
  EXPECT_EQ(First(served.client.Reduce(Ramp({4}).view(), kSum)), 6);
}

TEST(ClientCancellation, EndsAStreamMidwayAndAnyLaterCall) {
  Served served;
  ASSERT_TRUE(served.client.Describe().ok());
  std::stop_source stop;
  const CallOptions options{.stop = stop.get_token(),
                            .progress = [&](int64_t, int64_t) { stop.request_stop(); }};
  EXPECT_TRUE(
      absl::IsCancelled(served.client.Reduce(Ramp({kLarge}).view(), kSum, options).status()));
  EXPECT_TRUE(absl::IsCancelled(served.client.Describe(options).status()));
  EXPECT_TRUE(served.Ends("ReduceStream"));
}

TEST(ClientCancellation, EndsAWaitingCallFromAnotherThread) {
  Served served;
  const auto full = served.server.FillMemory();
  std::stop_source stop;
  auto pending =
      served.client.ReduceAsync({Ramp({kLarge}).view(), kSum}, {.stop = stop.get_token()});
  ASSERT_TRUE(Eventually([&] { return served.server.Metric("tenfold_calls_queued") == 1; }));
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(pending.get().status()));
}

TEST(ClientAsync, ManyCallsFinishBeforeTheClientIsDestroyed) {
  const TestServer server;
  std::vector<double> sums(100);
  std::future<absl::StatusOr<ServerInfo>> described;
  {
    const Client client = Client::Connect(server.address()).value();
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      client.ReduceAsync({Ramp({i}).view(), kSum}, {},
                         [&sums, i](const auto& result) { sums[i] = First(result); });
    }
    described = client.Async(
        [](const Client& self, const CallOptions& options) { return self.Describe(options); });
  }
  for (int64_t i = 0; i < std::ssize(sums); ++i) EXPECT_EQ(sums[i], SumOfRamp(i));
  EXPECT_TRUE(described.get().ok());
}

TEST(ClientAsync, TheTimeoutIncludesTheWaitForAThread) {
  const TestServer server;
  const Client client = Client::Connect(server.address(), {.async_threads = 1}).value();
  client.Async(
      [](const Client&, const CallOptions&) { std::this_thread::sleep_for(milliseconds(100)); });
  auto late = client.ReduceAsync({Ramp({4}).view(), kSum}, {.timeout = milliseconds(50)});
  EXPECT_TRUE(absl::IsDeadlineExceeded(late.get().status()));
}

TEST(ClientAsync, ACallbackMayDropTheLastCopyOfItsClient) {
  const TestServer server;
  auto client = std::make_unique<Client>(Client::Connect(server.address()).value());
  std::promise<void> submitted;
  std::promise<double> sum;
  client->ReduceAsync({Ramp({4}).view(), kSum}, {}, [&](const auto& result) {
    submitted.get_future().wait();
    client.reset();
    sum.set_value_at_thread_exit(First(result));
  });
  submitted.set_value();
  EXPECT_EQ(sum.get_future().get(), 6);
}

class ClientRetry : public ::testing::Test {
 protected:
  static server::Options WithoutQueue() {
    server::Options options = TestOptions();
    options.limits.max_queued_calls = 0;
    return options;
  }

  absl::StatusOr<Result> Reduce(const ClientOptions& options, const CallOptions& call = {}) {
    return Client::Connect(server_.address(), options).value().Reduce(input_.view(), kSum, call);
  }

  double Refusals() { return server_.Metric("tenfold_overload_refusals_total"); }

  TestServer server_{WithoutQueue()};
  std::unique_ptr<server::MemoryAccount> full_ = server_.FillMemory();
  const Tensor input_ = Ramp({kLarge});
};

TEST_F(ClientRetry, WaitsOutABusyServer) {
  auto pending = std::async(std::launch::async, [&] { return Reduce({}); });
  EXPECT_TRUE(Eventually([&] { return Refusals() >= 2; }));
  full_.reset();
  EXPECT_EQ(First(pending.get()), SumOfRamp(kLarge));
}

TEST_F(ClientRetry, CanBeTurnedOffOrLimited) {
  const std::optional<std::chrono::nanoseconds> hint = RetryHint(Reduce({.retry = false}).status());
  ASSERT_TRUE(hint);
  EXPECT_TRUE(RetryHint(Reduce({.max_attempts = 2}).status()));
  EXPECT_TRUE(Eventually([&] { return Refusals() == 3; }));
}

TEST_F(ClientRetry, RefusalsDoNotUseUpTheAttemptsAtAnUnavailableServer) {
  auto pending = std::async(std::launch::async, [&] {
    return Client::Connect(server_.address()).value().Put(input_.view()).status();
  });
  EXPECT_TRUE(Eventually([&] { return Refusals() >= 1; }));
  server_.backend().resources.draining = true;
  EXPECT_TRUE(absl::IsUnavailable(pending.get()));
  EXPECT_TRUE(Eventually([&] {
    return server_.Metric(
               R"(tenfold_calls_total{dtype="none",method="Put",op="none",status="UNAVAILABLE"})") ==
           4;
  }));
}

TEST_F(ClientRetry, EndsAtTheDeadline) {
  const absl::Status status =
      Reduce({.max_attempts = 1 << 30}, {.timeout = milliseconds(300)}).status();
  EXPECT_TRUE(RetryHint(status) || absl::IsDeadlineExceeded(status)) << status;
}

TEST(ClientReplicas, ShareCallsKeepHandlesAndSurviveALoss) {
  auto first = std::make_unique<TestServer>();
  TestServer second;
  const Client client = Client::Connect(first->address() + "," + second.address()).value();
  const auto received = [](const TestServer& server) {
    return server.Metric(R"(tenfold_received_bytes_total{method="Reduce"})");
  };
  EXPECT_TRUE(Eventually([&] {
    EXPECT_EQ(First(client.Reduce(Ramp({4}).view(), kSum)), 6);
    return received(*first) > 0 && received(second) > 0;
  }));

  const Handle handle = client.Put(Ramp({4}).view()).value();
  for (int i = 0; i < 4; ++i) EXPECT_EQ(First(client.Reduce(handle, kSum)), 6);

  const Tensor large = Ramp({kLarge});
  const CallOptions lose_first{.progress = [&](int64_t, int64_t) {
    if (first != nullptr && first->Metric("tenfold_memory_used_bytes") > 1 << 20) first.reset();
  }};
  EXPECT_TRUE(Eventually([&] {
    EXPECT_EQ(First(client.Reduce(large.view(), kSum, lose_first)), SumOfRamp(kLarge));
    return first == nullptr;
  }));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(First(client.Reduce(Ramp({4}).view(), kSum)), 6);
  EXPECT_TRUE(absl::IsNotFound(client.Reduce(handle, kSum).status()));
}

TEST(ClientReplicas, ADrainingOneIsLeftOut) {
  TestServer first;
  const TestServer second;
  const Client client = Client::Connect(first.address() + "," + second.address()).value();
  auto full = first.FillMemory();
  auto held = Client::Connect(first.address()).value();
  auto pending = held.ReduceAsync({Ramp({kLarge}).view(), kSum});
  EXPECT_TRUE(Eventually(
      [&] { return client.Describe().ok() && first.Metric("tenfold_calls_queued") == 1; }));
  auto drained = std::async(std::launch::async, [&] { return first.server().Drain(); });
  EXPECT_TRUE(Eventually([&] { return first.Metric("tenfold_draining") == 1; }));
  const auto arrivals = [&] {
    return first.Metric(R"(tenfold_call_duration_seconds_count{method="Describe"})");
  };
  EXPECT_TRUE(Eventually([&] {
    const double before = arrivals();
    for (int i = 0; i < 10; ++i) EXPECT_TRUE(client.Describe().ok());
    return arrivals() == before;
  }));
  full.reset();
  EXPECT_EQ(First(pending.get()), SumOfRamp(kLarge));
  EXPECT_TRUE(drained.get());
}

TEST(ClientCredentials, ARotatedCertificateIsUsedWithoutANewClient) {
  TempDirectory files;
  const KeyPair authority = MakeAuthority("ours");
  const KeyPair identity = Issue(authority);
  server::Options options = TestOptions();
  options.tls_cert = files.Write("server.crt", identity.certificate);
  options.tls_key = files.Write("server.key", identity.key);
  options.tls_client_ca = files.Write("ca.crt", authority.certificate);
  const TestServer server(options);

  const KeyPair stranger = Issue(MakeAuthority("theirs"));
  const TlsOptions tls{options.tls_client_ca, files.Write("own.crt", stranger.certificate),
                       files.Write("own.key", stranger.key)};
  const Client client = Client::Connect(server.address(), {.tls = tls, .retry = false}).value();
  EXPECT_FALSE(client.Describe().ok());
  files.Write("own.crt", identity.certificate);
  files.Write("own.key", identity.key);
  EXPECT_TRUE(Eventually([&] { return client.Describe().ok(); }));
}

// Connect only checks the options, so none of these targets is looked up or called.
TEST(ClientCredentials, ATokenStaysOffTheNetworkUnlessAllowed) {
  for (const char* local : {"localhost", "127.0.0.2:1", "[::1]:1", "dns:///localhost:1",
                            "unix:tenfold.sock", "127.0.0.1:1,127.0.0.1:2"}) {
    EXPECT_TRUE(Client::Connect(local, {.token = "secret"}).ok()) << local;
  }
  for (const char* remote : {"tenfold.test:1", "localhost.test:1", "127.0.0.1.test:1",
                             "127.0.0.1:1,192.0.2.1:1", "dns://192.0.2.1/localhost:1"}) {
    EXPECT_EQ(FieldOf(Client::Connect(remote, {.token = "secret"}).status()), "token") << remote;
  }
  EXPECT_TRUE(
      Client::Connect("tenfold.test:1", {.token = "secret", .allow_insecure_token = true}).ok());
  EXPECT_TRUE(Client::Connect("tenfold.test:1", {.tls = TlsOptions(), .token = "secret"}).ok());
}

}  // namespace
}  // namespace tenfold::testing
