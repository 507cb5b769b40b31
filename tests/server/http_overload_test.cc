// Admission, timers, cancellation and draining of HTTP requests, through a real server.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include <future>
#include <optional>

#include "absl/strings/str_cat.h"
#include "tests/server/test_server.h"

namespace tenfold::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr char kSmallQuery[] = "/v1/browse";
// More than a socket's buffers hold.
constexpr char kLargeQuery[] = "/v1/read/~/zeros.zarr?sel=0=:8000000&format=npy";
// Many minutes of work, were nothing to stop it.
constexpr char kEndlessQuery[] = "/v1/reduce/~/zeros.zarr?op=var";

std::string HeadOf(const std::string& url) {
  return absl::StrCat("GET ", url, " HTTP/1.1\r\nHost: localhost\r\n");
}

void SendText(const Descriptor& socket, const std::string& text) {
  send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::string ReadUntilClosed(const Descriptor& socket) {
  std::string all;
  std::string piece(1 << 16, '\0');
  for (ssize_t count = 0; (count = recv(socket.get(), piece.data(), piece.size(), 0)) > 0;)
    all.append(piece, 0, count);
  return all;
}

bool HasNews(const Descriptor& socket) {
  pollfd polled = {.fd = socket.get(), .events = POLLIN};
  return poll(&polled, 1, 0) > 0;
}

class HttpOverload : public ::testing::Test {
 protected:
  void Start() {
    // Its chunks were never written, so they take no room.
    std::filesystem::create_directory(root_.path() / "zeros.zarr");
    root_.Write("zeros.zarr/.zarray",
                R"({"zarr_format": 2, "shape": [4000000000000], "chunks": [4000000], "dtype": "<f4",
        "compressor": null, "filters": null, "fill_value": 1, "order": "C"})");
    options_.data_root = root_.path();
    options_.http_listen = "127.0.0.1:0";
    server_.emplace(options_, clock_.sensors());
  }

  void TearDown() override { EXPECT_TRUE(server_->BecomesIdle()); }

  Descriptor Open() { return Connect(server_->server().http_address()); }

  Descriptor Ask(const std::string& url) {
    Descriptor socket = Open();
    SendText(socket, HeadOf(url) + "Connection: close\r\n\r\n");
    return socket;
  }

  bool Becomes(const std::string& metric, double value) {
    return Eventually([&] { return server_->Metric(metric) == value; });
  }

  bool AsTimePasses(server::Duration step, const std::function<bool()>& condition) {
    return Eventually([&] {
      clock_.Advance(*server_, step);
      return condition();
    });
  }

  TempDirectory root_;
  ManualClock clock_;
  server::Options options_ = TestOptions();
  std::optional<TestServer> server_;
};

TEST_F(HttpOverload, ALargeQueryWaitsForMemoryAndASmallOneDoesNot) {
  Start();
  auto taken = server_->FillMemory();
  const Descriptor large = Ask(kLargeQuery);
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  EXPECT_THAT(ReadUntilClosed(Ask(kSmallQuery)), StartsWith("HTTP/1.1 200"));
  EXPECT_FALSE(HasNews(large));
  taken.reset();
  EXPECT_GT(ReadUntilClosed(large).size(), 32'000'000);
}

TEST_F(HttpOverload, TheQueueHasATimeoutAndARefusalHasAHint) {
  Start();
  const auto taken = server_->FillMemory();
  const Descriptor large = Ask(kLargeQuery);
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  clock_.Advance(*server_, 11s);
  EXPECT_THAT(ReadUntilClosed(large),
              ::testing::AllOf(StartsWith("HTTP/1.1 429"), HasSubstr("Retry-After: 1\r\n"),
                               HasSubstr(R"("code":"RESOURCE_EXHAUSTED")")));
}

TEST_F(HttpOverload, AReplyThatCouldNeverBeSentIsRefusedBeforeTheWork) {
  options_.limits.max_result_bytes = 10 * server::kMiB;
  Start();
  root_.Write("zeros.zarr/.zarray",
              R"({"zarr_format": 2, "shape": [4000000, 1000000], "chunks": [4, 1000000],
      "dtype": "<f4", "compressor": null, "filters": null, "fill_value": 1, "order": "C"})");
  EXPECT_THAT(ReadUntilClosed(Ask(absl::StrCat(kEndlessQuery, "&axis=0"))),
              ::testing::AllOf(StartsWith("HTTP/1.1 400"), HasSubstr("the reply could take")));
}

TEST_F(HttpOverload, HangingUpStopsTheWorkOrTheWait) {
  Start();
  {
    const Descriptor working = Ask(kEndlessQuery);
    ASSERT_TRUE(Eventually(
        [&] { return server_->backend().budget.usage().call_bytes > 4 * server::kMiB; }));
  }
  ASSERT_TRUE(server_->BecomesIdle());
  EXPECT_EQ(server_->Metric(
                R"(tenfold_calls_total{dtype="none",method="Http",op="var",status="CANCELLED"})"),
            1);

  const auto taken = server_->FillMemory();
  {
    const Descriptor waiting = Ask(kLargeQuery);
    ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  }
  EXPECT_TRUE(Becomes("tenfold_calls_in_flight", 0));
}

TEST_F(HttpOverload, ACallerThatNeverReadsLosesItsReply) {
  Start();
  const Descriptor stalled = Ask(kLargeQuery);
  ASSERT_TRUE(Eventually([&] { return HasNews(stalled); }));
  EXPECT_LT(server_->backend().budget.usage().call_bytes, 33'000'000);
  EXPECT_TRUE(AsTimePasses(1h, [&] { return server_->Metric("tenfold_calls_in_flight") == 0; }));
  EXPECT_LT(ReadUntilClosed(stalled).size(), 32'000'000);
}

TEST_F(HttpOverload, AHeadThatTricklesInIsCutOff) {
  Start();
  const Descriptor slow = Open();
  SendText(slow, HeadOf(kSmallQuery) + "X-Long: ");
  EXPECT_TRUE(AsTimePasses(5s, [&] {
    SendText(slow, "x");
    return HasNews(slow);
  }));
  EXPECT_EQ(ReadUntilClosed(slow), "");
}

TEST_F(HttpOverload, AnOversizeRequestIsRefusedWithoutWaitingForItsEnd) {
  Start();
  std::string many_headers = HeadOf(kSmallQuery);
  for (int line = 0; line < 1000; ++line) many_headers += "a:b\r\n";
  for (const std::string& start :
       {"GET /" + std::string(100'000, 'x'), many_headers,
        HeadOf(kSmallQuery) + "Content-Length: 1000000000\r\n\r\n",
        HeadOf(kSmallQuery) + "Transfer-Encoding: chunked\r\n\r\n" + std::string(100'000, '0')}) {
    const Descriptor socket = Open();
    SendText(socket, start);
    EXPECT_THAT(ReadUntilClosed(socket), ::testing::AnyOf("", StartsWith("HTTP/1.1 4")));
  }
}

TEST_F(HttpOverload, PipelinedRequestsAreAnsweredInTurn) {
  Start();
  const Descriptor socket = Open();
  SendText(socket, HeadOf("/v1/reduce/~/zeros.zarr?op=sum&sel=0=:77") + "\r\n" + HeadOf("/none") +
                       "\r\n" + HeadOf(kSmallQuery) + "Connection: close\r\n\r\n");
  const std::string replies = ReadUntilClosed(socket);
  EXPECT_LT(replies.find(R"("data":77)"), replies.find("NOT_FOUND"));
  EXPECT_LT(replies.find("NOT_FOUND"), replies.find("entries"));
  EXPECT_THAT(replies, HasSubstr("entries"));
}

TEST_F(HttpOverload, IdleConnectionsMakeRoomForNewOnes) {
  options_.limits.max_connections = 16;
  Start();
  auto taken = server_->FillMemory();
  const Descriptor busy = Ask(kLargeQuery);
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  std::vector<Descriptor> idle(20);
  for (Descriptor& socket : idle) socket = Open();
  EXPECT_THAT(ReadUntilClosed(Ask(kSmallQuery)), StartsWith("HTTP/1.1 200"));
  EXPECT_TRUE(Eventually([&] { return std::ranges::count_if(idle, HasNews) >= 16; }));
  taken.reset();
  EXPECT_THAT(ReadUntilClosed(busy).substr(0, 20), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpOverload, ADrainFinishesQueuedQueriesAndRefusesNewOnes) {
  Start();
  auto taken = server_->FillMemory();
  const Descriptor queued = Ask(kLargeQuery);
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  auto drained = std::async(std::launch::async, [&] { return server_->server().Drain(); });
  ASSERT_TRUE(Becomes("tenfold_draining", 1));
  EXPECT_THAT(ReadUntilClosed(Ask(kSmallQuery)), StartsWith("HTTP/1.1 503"));
  taken.reset();
  EXPECT_GT(ReadUntilClosed(queued).size(), 32'000'000);
  EXPECT_TRUE(drained.get());
}

TEST_F(HttpOverload, ADrainHasADeadline) {
  options_.limits.drain_timeout = 50ms;
  Start();
  const Descriptor working = Ask(kEndlessQuery);
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 1));
  EXPECT_FALSE(server_->server().Drain());
  EXPECT_EQ(ReadUntilClosed(working), "");
}

}  // namespace
}  // namespace tenfold::testing
