// A real server on a clock that the test moves, for the tests of how it bears overload.
#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "tests/server/calls.h"

namespace tenfold::testing {

class Overload : public ::testing::Test {
 protected:
  void Start() { channel_ = Dial(server_.emplace(options_, sensors_).address()); }

  // Lets time pass in such steps until no call is left.
  bool AllEndAsTimePasses(server::Duration step) {
    return Eventually([&] {
      clock_.Advance(*server_, step);
      return server_->Metric("tenfold_calls_in_flight") == 0;
    });
  }

  void TearDown() override { EXPECT_TRUE(server_->BecomesIdle()); }

  bool Becomes(const std::string& metric, double value) {
    return Eventually([&] { return server_->Metric(metric) == value; });
  }

  // Hours of work, were nothing to stop it.
  static v1::ReduceRequest Endless() {
    return Parse<v1::ReduceRequest>(R"(spec { ops: OP_VAR }
        tensor { dtype: DTYPE_FLOAT32 shape: [17592186044416, 2] strides: [0, 1] float_values: [1, 2] })");
  }

  // A partial state in which every group's sum needs a superaccumulator.
  static v1::ReduceRequest WideState(int64_t groups) {
    const std::string shape = "[" + std::to_string(groups) + ", 16]";
    auto request = Parse<v1::ReduceRequest>(
        "spec { ops: OP_SUM axes { values: 1 } } partial { origin: [0, 0] full_shape: " + shape +
        " } tensor { dtype: DTYPE_FLOAT64 strides: [0, 1] shape: " + shape + " }");
    for (int i = 0; i < 16; ++i)
      request.mutable_tensor()->add_float_values(std::ldexp(1, 1000 - 130 * i));
    return request;
  }

  // A Put, a reduction of its handle, an upload and a Merge, each with a size hint.
  void ExpectTinyStreamsToWork() {
    const Metadata hint = {{"tenfold-message-bytes", "200"}};
    const auto stored =
        RawCall(channel_, "Put", hint)
            .Write(Parse<v1::PutRequest>(R"(header { tensor { dtype: DTYPE_UINT8 shape: 2 } })"))
            .Write(Parse<v1::PutRequest>(R"(data: "\1\2")"))
            .ReadReply<v1::PutResponse>();
    ASSERT_TRUE(stored.ok()) << stored.status();

    auto of_handle = Parse<v1::ReduceStreamRequest>(
        "header { request { spec { ops: OP_SUM } partial { full_shape: 2 origin: 0 } } }");
    of_handle.mutable_header()->mutable_request()->set_handle(stored->handle());
    const auto state = RawCall(channel_, "ReduceStream", hint).Write(of_handle).ReadPieces();
    ASSERT_TRUE(state.ok()) << state.status();

    v1::MergeRequest merge;
    merge.set_data(std::get<std::string>(*state));
    merge.set_state_bytes(std::ssize(merge.data()));
    EXPECT_EQ(FirstValue(ResultOf(RawCall(channel_, "Merge", hint).Write(merge).ReadPieces())), 3);

    const auto upload = Parse<v1::ReduceStreamRequest>(R"(data: "\1\2"
        header { request { spec { ops: OP_SUM } tensor { dtype: DTYPE_UINT8 shape: 2 } } })");
    EXPECT_EQ(
        FirstValue(ResultOf(RawCall(channel_, "ReduceStream", hint).Write(upload).ReadPieces())),
        3);
  }

  server::Options options_ = TestOptions();
  server::Limits& limits_ = options_.limits;
  ManualClock clock_;
  server::Sensors sensors_ = clock_.sensors();
  std::optional<TestServer> server_;
  Channel channel_;
};

}  // namespace tenfold::testing
