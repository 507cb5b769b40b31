// ReduceStream and Merge: their sequences of messages, right and wrong.
#include <algorithm>

#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

v1::ReduceStreamRequest Piece(const std::string& text) {
  return Parse<v1::ReduceStreamRequest>(text);
}

v1::ReduceStreamRequest Header(int64_t count, const std::string& rest = "") {
  return Piece("header { request { spec { ops: OP_SUM } tensor { dtype: DTYPE_UINT8 shape: " +
               std::to_string(count) + " } } " + rest + " }");
}

v1::ReduceStreamRequest Ones(int64_t count) {
  v1::ReduceStreamRequest piece;
  piece.set_data(std::string(count, '\1'));
  return piece;
}

class Streams : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(server_.BecomesIdle()); }

  absl::StatusOr<Result> Send(const std::vector<v1::ReduceStreamRequest>& messages) {
    RawCall call(channel_, "ReduceStream");
    for (const auto& message : messages) call.Write(message);
    return ResultOf(call.ReadPieces());
  }

  // The state for two of four ones.
  v1::MergeRequest State(int origin) {
    v1::ReduceRequest request = SumOfOnes(2);
    request.mutable_partial()->add_full_shape(4);
    request.mutable_partial()->add_origin(origin);
    v1::MergeRequest message;
    message.set_data(Reduce(channel_, request).value().state());
    message.set_state_bytes(std::ssize(message.data()));
    return message;
  }

  absl::StatusOr<Result> Merge(const std::vector<v1::MergeRequest>& messages) {
    RawCall call(channel_, "Merge");
    for (const auto& message : messages) call.Write(message);
    return ResultOf(call.ReadPieces());
  }

  TestServer server_;
  Channel channel_ = Dial(server_.address());
};

constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;

TEST_F(Streams, AShortOrLongStreamIsAnError) {
  EXPECT_EQ(FirstValue(Send({Header(10), Ones(0), Ones(10), Ones(0)})), 10);
  EXPECT_TRUE(IsError(Send({Header(10), Ones(9)}).status(), kInvalid, "data", "9 of the 10"));
  EXPECT_TRUE(IsError(Send({Header(10), Ones(10), Ones(1)}).status(), kInvalid, "data", "longer"));
}

TEST_F(Streams, TheHeaderComesFirstAndOnce) {
  EXPECT_TRUE(IsError(Send({}).status(), kInvalid, "header"));
  EXPECT_TRUE(IsError(Send({Ones(1)}).status(), kInvalid, "header"));
  EXPECT_TRUE(IsError(Send({Header(0), Header(0)}).status(), kInvalid, "header"));
}

TEST_F(Streams, ABadHeaderIsRefusedBeforeTheCallerCloses) {
  const auto refusal = [&](const v1::ReduceStreamRequest& header) {
    return RawCall(channel_, "ReduceStream").Write(header).Finish();
  };
  EXPECT_TRUE(
      IsError(refusal(Header(10, "buffer_bytes: 11")), kInvalid, "header.buffer_bytes", "11"));
  EXPECT_TRUE(IsError(
      refusal(Piece(
          "header { request { spec { ops: OP_SUM } tensor { dtype: DTYPE_INT8 data: 'a' } } }")),
      kInvalid, "tensor", "no elements"));
  EXPECT_TRUE(IsError(
      refusal(Piece(
          R"(header { request { spec { ops: OP_SUM } tensor { dtype: DTYPE_INT8 shape: [2, 3] }
                                       views { transpose {} } views { reshape { shape: 6 } } } })")),
      kInvalid, "views", "store it first"));
}

TEST_F(Streams, DeclaringMuchDataBuysNoWork) {
  const auto header = Piece(R"(header { buffer_bytes: 1099511627776 request { spec { ops: OP_SUM }
                                 tensor { dtype: DTYPE_UINT8 shape: 1099511627776 strides: 0 } } })");
  EXPECT_TRUE(IsError(Send({header, Ones(4 * kMiB)}).status(), kInvalid, "tensor.shape", "limit"));
}

TEST_F(Streams, AnAbandonedStreamFreesWhatItHeld) {
  RawCall call(channel_, "ReduceStream");
  call.Write(Header(kMiB)).Write(Ones(kMiB));
  ASSERT_TRUE(Eventually([&] { return server_.backend().budget.usage().call_bytes > 0; }));
  call.Cancel();
  EXPECT_TRUE(server_.BecomesIdle());
  EXPECT_EQ(server_.Metric(R"(tenfold_sent_bytes_total{method="ReduceStream"})"), 0);
}

TEST_F(Streams, APieceMayNotCarryDeadBytes) {
  const std::string twice = Ones(kMiB).SerializeAsString() + Ones(1).SerializeAsString();
  EXPECT_TRUE(IsError(RawCall(channel_, "ReduceStream").Write(Header(1)).WriteBytes(twice).Finish(),
                      kInvalid, "data", "repeats"));
}

TEST_F(Streams, AMaskMayBeStreamed) {
  EXPECT_EQ(FirstValue(
                Send({Header(3, "mask_is_streamed: true"), Piece(R"(data: "\1\2" mask_data: "\0")"),
                      Piece(R"(data: "\4" mask_data: "\1\0")")})),
            5);
  EXPECT_TRUE(IsError(Send({Header(1, "mask_is_streamed: true"), Ones(1)}).status(), kInvalid,
                      "mask_data"));
  EXPECT_TRUE(IsError(Send({Header(1), Piece("data: 'a' mask_data: 'a'")}).status(), kInvalid,
                      "mask_data"));
}

TEST_F(Streams, TheChargeDoesNotFollowTheInput) {
  constexpr int64_t kPieces = 200;
  RawCall call(channel_, "ReduceStream");
  call.Write(Header(kPieces * kMiB));
  const v1::ReduceStreamRequest piece = Ones(kMiB);
  int64_t most = 0;
  for (int i = 0; i < kPieces; ++i) {
    call.Write(piece);
    most = std::max(most, server_.backend().budget.usage().call_bytes);
  }
  EXPECT_EQ(FirstValue(ResultOf(call.ReadPieces())), kPieces * kMiB);
  EXPECT_LT(most, 32 * kMiB);
}

TEST_F(Streams, APieceMayBeAsLargeAsAnyMessage) {
  EXPECT_EQ(FirstValue(Send({Header(40 * kMiB), Ones(40 * kMiB)})), 40 * kMiB);
}

// This channel has gRPC's default limit of 4 MiB on what it receives.
TEST_F(Streams, ALargeResultComesInPiecesThatAnyClientTakes) {
  v1::ReduceStreamRequest header = Header(kMiB + 1);
  header.mutable_header()->mutable_request()->mutable_spec()->mutable_axes();
  const absl::StatusOr<Result> result = Send({header, Ones(kMiB + 1)});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(std::ranges::count(result->outputs[0].values.values<uint64_t>(), 1), kMiB + 1);
}

TEST_F(Streams, MergeRefusesStatesThatDoNotMakeAWhole) {
  EXPECT_EQ(FirstValue(Merge({State(2), State(0)})), 4);
  EXPECT_EQ(Merge({State(0)}).status().code(), StatusCode::kFailedPrecondition);
  const absl::Status twice = Merge({State(0), State(1)}).status();
  EXPECT_EQ(twice.code(), kInvalid);
  EXPECT_NE(twice.message().find("state 1 "), std::string::npos) << twice;
  EXPECT_EQ(Merge({Parse<v1::MergeRequest>("state_bytes: 4 data: 'junk'")}).status().code(),
            kInvalid);
}

TEST_F(Streams, MergeChecksItsSequence) {
  const auto text = Parse<v1::MergeRequest>;
  EXPECT_TRUE(IsError(Merge({}).status(), kInvalid, "state_bytes"));
  EXPECT_TRUE(IsError(Merge({text("state_bytes: -1")}).status(), kInvalid, "state_bytes", "-1"));
  EXPECT_TRUE(IsError(Merge({text("data: 'a'")}).status(), kInvalid, "data", "longer"));
  EXPECT_TRUE(
      IsError(Merge({text("state_bytes: 2 data: 'a'")}).status(), kInvalid, "data", "1 of the 2"));
  EXPECT_TRUE(
      IsError(Merge({text("state_bytes: 2"), State(0)}).status(), kInvalid, "data", "0 of the 2"));
  EXPECT_TRUE(IsError(Merge({State(0), text("partial: true")}).status(), kInvalid, "partial"));
  const absl::Status huge = Merge({text("state_bytes: 9223372036854775807")}).status();
  EXPECT_TRUE(IsError(huge, StatusCode::kResourceExhausted, "state_bytes"));
  EXPECT_FALSE(RetryDelayOf(huge));
}

}  // namespace
}  // namespace tenfold::testing
