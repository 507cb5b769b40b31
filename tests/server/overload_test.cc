// Admission, queues, deadlines and limits on memory, through a real server.
#include <atomic>
#include <list>
#include <thread>

#include "tests/server/overload.h"

namespace tenfold::testing {
namespace {

using namespace std::chrono_literals;

TEST_F(Overload, APayloadIsNotReceivedUntilItsCallIsAdmitted) {
  Start();
  const v1::ReduceRequest request = SumOfOnes(16 * kMiB);
  // Use would grow the connection's window, if anything could.
  for (int i = 0; i < 8; ++i) ASSERT_TRUE(Reduce(channel_, request).ok());
  auto filler = server_->FillMemory();
  RawCall call(channel_, "Reduce");
  EXPECT_TRUE(Becomes("tenfold_calls_queued", 1));
  EXPECT_FALSE(call.TryWrite(request, 300ms));
  filler.reset();
  EXPECT_EQ(FirstValue(ResultOf(call.ReadReply<v1::ReduceResponse>())), 16 * kMiB);
}

TEST_F(Overload, BeyondTheQueueCallsAreRefusedWithAHint) {
  limits_.max_queued_calls = 1;
  Start();
  const auto filler = server_->FillMemory();
  const RawCall queued(channel_, "Reduce");
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  RawCall refused(channel_, "Reduce");
  ASSERT_TRUE(IsOverload(refused.Finish()));
  EXPECT_EQ(refused.Trailer("grpc-retry-pushback-ms"),
            std::to_string(RetryDelayOf(refused.Finish())->count()));
  EXPECT_TRUE(Becomes("tenfold_overload_refusals_total", 1));
}

TEST_F(Overload, TheWindowOfEveryQueuedCallFitsTheLimit) {
  limits_.receive_window_bytes = 16 * kMiB;
  Start();
  ASSERT_TRUE(Reduce(channel_, SumOfOnes(1)).ok());  // Its later calls are taken to be small.
  const auto filler = server_->FillMemory();
  constexpr int kCalls = 40;
  std::list<RawCall> calls;
  for (int i = 0; i < kCalls; ++i) calls.emplace_back(channel_, "Reduce");
  const auto queued = [&] { return server_->Metric("tenfold_calls_queued"); };
  ASSERT_TRUE(Eventually(
      [&] { return queued() + server_->Metric("tenfold_overload_refusals_total") == kCalls - 1; }));
  const server::MemoryBudget::Usage usage = server_->backend().budget.usage();
  EXPECT_LE(usage.call_bytes + usage.queued_calls * limits_.receive_window_bytes,
            limits_.memory_bytes);
}

TEST_F(Overload, TheQueueHasATimeout) {
  Start();
  const auto filler = server_->FillMemory();
  RawCall call(channel_, "Reduce");
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  clock_.Advance(*server_, 9s);
  EXPECT_EQ(server_->Metric("tenfold_calls_queued"), 1);
  clock_.Advance(*server_, 2s);
  EXPECT_TRUE(IsOverload(call.Finish()));
}

TEST_F(Overload, SmallCallsDoNotWaitForLargeOnes) {
  Start();
  ASSERT_TRUE(Reduce(channel_, SumOfOnes(1024)).ok());
  const auto filler = server_->FillMemory();
  const RawCall large(Dial(server_->address()), "Reduce");
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));

  const Channel fresh = Dial(server_->address());
  EXPECT_EQ(
      FirstValue(ResultOf(Reduce(fresh, SumOfOnes(1024), {{"tenfold-message-bytes", "2000"}}))),
      1024);
  EXPECT_TRUE(RawCall(fresh, kHealthCheck).WriteBytes("").Finish().ok());
  // No hint, but this connection's last message was small.
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(FirstValue(ResultOf(Reduce(channel_, SumOfOnes(1024)))), 1024);
  ExpectTinyStreamsToWork();
}

TEST_F(Overload, ACallThatWasWronglyTakenForSmallWaitsItsTurn) {
  Start();
  ASSERT_TRUE(Reduce(channel_, SumOfOnes(1)).ok());
  auto filler = server_->FillMemory();
  RawCall call(channel_, "Reduce");
  call.Write(SumOfOnes(16 * kMiB));
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  ExpectTinyStreamsToWork();
  filler.reset();
  EXPECT_EQ(FirstValue(ResultOf(call.ReadReply<v1::ReduceResponse>())), 16 * kMiB);
}

TEST_F(Overload, ALongStreamOfSmallPiecesWaitsToBeChargedInFull) {
  Start();
  auto filler = server_->FillMemory();
  RawCall call(channel_, "ReduceStream", {{"tenfold-message-bytes", "20000"}});
  // So few elements that the work itself fits the small pool.
  call.Write(Parse<v1::ReduceStreamRequest>(R"(header { buffer_bytes: 120000
      request { spec { ops: OP_SUM } tensor { dtype: DTYPE_UINT8 shape: 10 strides: 1 } } })"));
  v1::ReduceStreamRequest piece;
  piece.set_data(std::string(10'000, '\1'));
  for (int i = 0; i < 12; ++i) call.Write(piece);
  ASSERT_TRUE(Becomes("tenfold_calls_queued", 1));
  filler.reset();
  EXPECT_TRUE(Eventually([&] { return server_->backend().budget.usage().call_bytes > 4 * kMiB; }));
  EXPECT_EQ(FirstValue(ResultOf(call.ReadPieces())), 10);
}

TEST_F(Overload, SmallCallsDoNotWaitForLongReductions) {
  limits_.max_expanded_elements = limits_.max_elements = int64_t{1} << 50;
  Start();
  std::list<RawCall> endless;
  const int count = server_->backend().limits.max_bulk_steps(options_.threads) + 2;
  for (int i = 0; i < count; ++i) endless.emplace_back(channel_, "Reduce").Write(Endless());
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", count));
  for (const int64_t size : {kKiB, 100 * kKiB})
    EXPECT_EQ(FirstValue(ResultOf(Reduce(channel_, SumOfOnes(size)))), size);
  ExpectTinyStreamsToWork();
}

TEST_F(Overload, LargeCallsTakeTurnsWithLongReductions) {
  TempDirectory files;
  files.Write("ones.bin", "\1\1\1");
  options_.data_root = files.path();
  limits_.max_expanded_elements = limits_.max_elements = int64_t{1} << 50;
  Start();
  std::list<RawCall> endless;
  for (int i = 0; i < 4; ++i) endless.emplace_back(channel_, "Reduce").Write(Endless());
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 4));

  EXPECT_EQ(FirstValue(ResultOf(Reduce(channel_, SumOfOnes(8 * kMiB)))), 8 * kMiB);
  v1::ReduceStreamRequest upload;
  v1::ReduceRequest& request = *upload.mutable_header()->mutable_request() = SumOfOnes(9 * kMiB);
  upload.set_data(std::exchange(*request.mutable_tensor()->mutable_data(), ""));
  EXPECT_EQ(FirstValue(ResultOf(RawCall(channel_, "ReduceStream").Write(upload).ReadPieces())),
            9 * kMiB);
  const auto of_file = Parse<v1::ReduceRequest>(
      "spec { ops: OP_SUM } file { path: 'ones.bin' raw { dtype: DTYPE_UINT8 shape: 3 } }");
  EXPECT_EQ(FirstValue(ResultOf(Reduce(channel_, of_file))), 3);
}

TEST_F(Overload, ADeadlineStopsTheWork) {
  limits_.max_expanded_elements = limits_.max_elements = int64_t{1} << 50;
  Start();
  ASSERT_TRUE(Reduce(channel_, SumOfOnes(1)).ok());
  // Until one has lasted long enough to begin its work.
  for (auto timeout = 50ms; server_->Metric(R"(tenfold_received_bytes_total{method="Reduce"})") <=
                            Endless().ByteSizeLong();
       timeout *= 2) {
    ASSERT_EQ(RawCall(channel_, "Reduce", {}, timeout).Write(Endless()).Finish().code(),
              StatusCode::kDeadlineExceeded);
    ASSERT_TRUE(server_->BecomesIdle());
  }
}

TEST_F(Overload, ASizeHintIsEnforced) {
  Start();
  const auto with_hint = [&](const std::string& hint) {
    return Reduce(channel_, SumOfOnes(1000), {{"tenfold-message-bytes", hint}}).status();
  };
  EXPECT_TRUE(with_hint(std::to_string(SumOfOnes(1000).ByteSizeLong())).ok());
  EXPECT_TRUE(with_hint("9223372036854775807").ok());
  for (const char* hint : {"1000", "-1", "lots"}) {
    EXPECT_TRUE(
        IsError(with_hint(hint), StatusCode::kInvalidArgument, "tenfold-message-bytes", hint));
  }
}

TEST_F(Overload, UploadsAreDroppedWhileRealMemoryIsOverTheLimit) {
  const auto excess = std::make_shared<std::atomic<int64_t>>(0);
  sensors_.memory = [excess](int64_t limit) { return limit + *excess; };
  Start();
  RawCall honest(channel_, "Reduce");
  RawCall suspect(channel_, "Reduce", {{"tenfold-message-bytes", "100"}});
  ASSERT_TRUE(Becomes("tenfold_calls_in_flight", 2));
  *excess = 40 * kMiB;
  EXPECT_TRUE(IsOverload(suspect.Finish()));
  EXPECT_TRUE(Becomes("tenfold_calls_in_flight", 1));
  *excess = 80 * kMiB;
  EXPECT_TRUE(IsOverload(honest.Finish()));
}

TEST_F(Overload, ManyCallersWithLargeResultsAllEnd) {
  limits_.memory_bytes = 64 * kMiB;
  limits_.max_message_bytes = 2 * kMiB;
  Start();
  v1::ReduceRequest request = SumOfOnes(256 * kKiB);
  request.mutable_spec()->mutable_axes();
  std::atomic<int> succeeded = 0;
  std::vector<std::jthread> callers;
  callers.reserve(32);
  for (int i = 0; i < 32; ++i) {
    callers.emplace_back([&] {
      const absl::StatusOr<Result> result = ResultOf(Reduce(channel_, request));
      EXPECT_LE(server_->backend().budget.usage().call_bytes, limits_.memory_bytes);
      EXPECT_TRUE(result.ok() ? FirstValue(result) == 1 : IsOverload(result.status()))
          << result.status();
      succeeded += result.ok() ? 1 : 0;
    });
  }
  callers.clear();
  EXPECT_GT(succeeded, 0);
}

TEST_F(Overload, AWholeReductionIsNotChargedForStatesThatItNeverHolds) {
  limits_.memory_bytes = 256 * kMiB;
  Start();
  v1::ReduceStreamRequest message = Parse<v1::ReduceStreamRequest>(R"(header { request {
      spec { ops: [OP_MEAN, OP_STD] axes { values: 1 } } views { broadcast { shape: [3000000, 2] } } } })");
  auto pair = Parse<v1::Tensor>(R"(dtype: DTYPE_FLOAT32 shape: 2 data: "\0\0\0\100\0\0\200\100")");
  message.mutable_header()->mutable_request()->set_handle(Put(channel_, pair).value());
  EXPECT_EQ(FirstValue(ResultOf(RawCall(channel_, "ReduceStream").Write(message).ReadPieces())), 3);
}

TEST_F(Overload, AStateIsHeldToTheResultLimit) {
  const TestServer generous;
  v1::MergeRequest merge = Parse<v1::MergeRequest>("partial: true");
  merge.set_data(Reduce(Dial(generous.address()), WideState(5000)).value().state());
  merge.set_state_bytes(std::ssize(merge.data()));
  limits_.max_result_bytes = merge.state_bytes() / 2;
  Start();
  for (const absl::Status& status :
       {Reduce(channel_, WideState(5000)).status(),
        RawCall(channel_, "Merge").Write(merge).ReadPieces().status()}) {
    EXPECT_TRUE(IsError(status, StatusCode::kInvalidArgument, "partial", "the limit is"));
  }
}

TEST_F(Overload, AStateWaitsForTheMemoryToSaveItsWideSums) {
  Start();
  const auto filler = server_->FillMemory();
  filler->Release(100 * kMiB);  // The sums take over 54 MiB, so they fit once but not twice.
  RawCall call(channel_, "Reduce", {{"tenfold-message-bytes", "400"}});
  call.Write(WideState(100'000));
  EXPECT_TRUE(Becomes("tenfold_calls_queued", 1));
  EXPECT_GT(server_->backend().budget.usage().call_bytes - filler->held(), 54 * kMiB);
}

}  // namespace
}  // namespace tenfold::testing
