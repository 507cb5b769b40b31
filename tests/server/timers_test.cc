// How calls that stall or idle are bounded and ended, and draining, through a real server.
#include <future>
#include <list>

#include "grpc/health/v1/health.pb.h"
#include "tests/server/overload.h"

namespace tenfold::testing {
namespace {

using namespace std::chrono_literals;
using grpc::health::v1::HealthCheckResponse;

constexpr char kStreamHeader[] =
    "header { request { spec { ops: OP_SUM } tensor { dtype: DTYPE_UINT8 shape: 1000 } } }";

TEST_F(Overload, AStalledSenderLosesItsSlot) {
  limits_.upload_timeout = 100ms;
  Start();
  for (const char* method :
       {"Reduce", "ReduceStream", "Put", "Merge", kHealthCheck, kHealthWatch}) {
    RawCall call(channel_, method);
    ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 1));
    ASSERT_TRUE(AllEndAsTimePasses(60ms));
    EXPECT_TRUE(IsError(call.Finish(), StatusCode::kDeadlineExceeded, "", "stalled")) << method;
  }
}

TEST_F(Overload, ATrickleDoesNotKeepASlot) {
  limits_.upload_timeout = 200ms;
  Start();
  RawCall call(channel_, "ReduceStream");
  call.Write(Parse<v1::ReduceStreamRequest>(kStreamHeader));
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 1));
  EXPECT_TRUE(Eventually([&] {
    call.Write(Parse<v1::ReduceStreamRequest>("data: 'a'"));
    clock_.Advance(*server_, 50ms);
    return server_->Metric("tenfold_calls_in_flight") == 0;
  }));
  EXPECT_TRUE(IsError(call.Finish(), StatusCode::kDeadlineExceeded, "", "stalled"));
}

TEST_F(Overload, ACallerThatNeverReadsLosesItsSlot) {
  limits_.reply_timeout = 200ms;
  Start();
  grpc::ChannelArguments small_window;
  small_window.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  small_window.SetMaxReceiveMessageSize(-1);
  const Channel channel = Dial(server_->address(), nullptr, small_window);
  v1::ReduceStreamRequest message;
  v1::ReduceRequest& request = *message.mutable_header()->mutable_request() = SumOfOnes(kMiB);
  request.mutable_spec()->mutable_axes();
  RawCall unary(channel, "Reduce");
  unary.Write(request).Close();
  message.set_data(std::exchange(*request.mutable_tensor()->mutable_data(), ""));
  RawCall stream(channel, "ReduceStream");
  stream.Write(message).Close();
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 2));
  ASSERT_TRUE(AllEndAsTimePasses(100ms));
  for (const std::string method : {"Reduce", "ReduceStream"}) {
    EXPECT_TRUE(Becomes(R"(tenfold_calls_total{dtype="uint8",method=")" + method +
                            R"(",op="sum",status="CANCELLED"})",
                        1))
        << method;
  }
  EXPECT_TRUE(server_->BecomesIdle());
}

TEST_F(Overload, IdleStreamsTakeNoThreadsAndNoLargestMessage) {
  limits_.memory_bytes = 8192 * kMiB;
  Start();
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const auto before = threads();
  std::list<RawCall> idle;
  for (int i = 0; i < 200; ++i) idle.emplace_back(channel_, "ReduceStream");
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 200));
  EXPECT_LT(threads() - before, 50);
  EXPECT_EQ(server_->Metric("tenfold_calls_queued"), 0);
}

TEST_F(Overload, HealthCallsAreBoundedToo) {
  limits_.max_health_calls = 1;
  options_.health_listen = "127.0.0.1:0";
  Start();
  grpc::health::v1::HealthCheckRequest huge;
  huge.set_service(std::string(20 * kKiB, 'a'));
  EXPECT_TRUE(IsError(RawCall(channel_, kHealthCheck).Write(huge).Finish(),
                      StatusCode::kResourceExhausted, "message"));
  RawCall watch(channel_, kHealthWatch);
  ASSERT_TRUE(watch.WriteBytes("").Close().Read());
  EXPECT_TRUE(IsOverload(RawCall(channel_, kHealthWatch).Finish()));
  EXPECT_TRUE(RawCall(Dial(server_->server().health_address()), kHealthWatch)
                  .WriteBytes("")
                  .Close()
                  .Read());
}

TEST_F(Overload, ADialogueLastsAsLongAsItIsUsed) {
  limits_.upload_timeout = 1s;
  Start();
  RawCall call(channel_, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo");
  for (int i = 0; i < 15; ++i) {
    ASSERT_TRUE(call.WriteBytes("").Read());
    clock_.Advance(*server_, 400ms);
  }
}

HealthCheckResponse::ServingStatus StatusIn(const std::optional<grpc::ByteBuffer>& message) {
  HealthCheckResponse health;
  EXPECT_TRUE(message && health.ParseFromString(BytesOf(*message)));
  return health.status();
}

TEST_F(Overload, ADrainFinishesAdmittedAndQueuedCallsAndEndsWatches) {
  Start();
  RawCall watch(channel_, kHealthWatch);
  EXPECT_EQ(StatusIn(watch.WriteBytes("").Close().Read()), HealthCheckResponse::SERVING);
  auto filler = server_->FillMemory();
  RawCall admitted(channel_, "Reduce", {{"tenfold-message-bytes", "100"}});
  RawCall queued(channel_, "Reduce");
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 3));
  ASSERT_TRUE(
      Eventually([&] { return server_->backend().budget.usage().call_bytes > filler->held(); }));
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));

  std::future<bool> drained =
      std::async(std::launch::async, [&] { return server_->server().Drain(); });
  EXPECT_EQ(StatusIn(watch.Read()), HealthCheckResponse::NOT_SERVING);
  EXPECT_EQ(watch.Finish().code(), StatusCode::kUnavailable);
  EXPECT_EQ(StatusIn(RawCall(channel_, kHealthCheck).WriteBytes("").Read()),
            HealthCheckResponse::NOT_SERVING);
  EXPECT_TRUE(IsError(Reduce(channel_, SumOfOnes(1)).status(), StatusCode::kUnavailable, "",
                      "shutting down"));
  filler.reset();
  for (RawCall* call : {&admitted, &queued}) {
    EXPECT_EQ(FirstValue(ResultOf(call->Write(SumOfOnes(7)).ReadReply<v1::ReduceResponse>())), 7);
  }
  EXPECT_TRUE(drained.get());
}

TEST_F(Overload, ADrainHasADeadline) {
  limits_.max_expanded_elements = limits_.max_elements = int64_t{1} << 50;
  limits_.drain_timeout = 50ms;
  Start();
  RawCall endless(channel_, "Reduce");
  endless.Write(Endless());
  ASSERT_TRUE(Eventually([&] { return server_->backend().budget.usage().call_bytes > 0; }));
  EXPECT_FALSE(server_->server().Drain());
  EXPECT_FALSE(endless.Finish().ok());
}

}  // namespace
}  // namespace tenfold::testing
