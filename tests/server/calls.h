// Calls made as any gRPC program would make them, without Tenfold's client library.
#pragma once

#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "google/protobuf/text_format.h"
#include "tenfold/proto/result.h"
#include "tenfold/proto/rpc/buffer.h"
#include "tenfold/proto/rpc/status.h"
#include "tenfold/v1/tenfold.pb.h"
#include "tests/server/test_server.h"

namespace tenfold::testing {

using Channel = std::shared_ptr<grpc::Channel>;
using Metadata = std::map<std::string, std::string>;
using absl::StatusCode;
using server::kKiB;
using server::kMiB;

inline constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";
inline constexpr char kHealthWatch[] = "/grpc.health.v1.Health/Watch";

// A connection of its own.
Channel Dial(const std::string& address,
             const std::shared_ptr<grpc::ChannelCredentials>& credentials = nullptr,
             grpc::ChannelArguments arguments = {});

// Any method, a message at a time. Destruction cancels it.
class RawCall {
 public:
  // `method` is a path, or the name of one of Tenfold's methods.
  RawCall(const Channel& channel, const std::string& method, const Metadata& metadata = {},
          server::Duration timeout = std::chrono::seconds(60));
  ~RawCall();

  RawCall& Write(const google::protobuf::Message& message);
  RawCall& WriteBytes(const std::string& message);
  // Whether the server takes the message within `patience`. If not, the write goes on.
  bool TryWrite(const google::protobuf::Message& message, server::Duration patience);
  RawCall& Close();
  void Cancel();

  std::optional<grpc::ByteBuffer> Read();
  // Drops any replies that are left.
  absl::Status Finish();

  // These close the stream and finish.
  template <typename Reply>
  absl::StatusOr<Reply> ReadReply();
  absl::StatusOr<proto::Outcome> ReadPieces();

  // After Finish. Empty if there is none.
  [[nodiscard]] std::string Trailer(const std::string& key) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string BytesOf(const grpc::ByteBuffer& buffer);
std::string BytesOf(const ByteSource& source);

template <typename Reply>
absl::StatusOr<Reply> RawCall::ReadReply() {
  const std::optional<grpc::ByteBuffer> bytes = Close().Read();
  TENFOLD_RETURN_IF_ERROR(Finish());
  if (Reply reply; bytes && reply.ParseFromString(BytesOf(*bytes))) return reply;
  return absl::DataLossError("no reply");
}

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// Through the generated stub.
absl::StatusOr<v1::ReduceResponse> Reduce(const Channel& channel, const v1::ReduceRequest& request,
                                          const Metadata& metadata = {});
absl::StatusOr<Result> ResultOf(const absl::StatusOr<v1::ReduceResponse>& response);
absl::StatusOr<Result> ResultOf(const absl::StatusOr<proto::Outcome>& outcome);

// The first element of the first output; NaN, and a failure of the test, if there is an error.
double FirstValue(const absl::StatusOr<Result>& result);

// Asks for the sum of `count` uint8 ones.
v1::ReduceRequest SumOfOnes(int64_t count);

// Stores the tensor, sent in pieces of 1 MiB, and gives its handle.
absl::StatusOr<std::string> Put(const Channel& channel, v1::Tensor tensor);

// Whether it has that code, names that field in its BadRequest, and has `text` in its message.
::testing::AssertionResult IsError(const absl::Status& status, StatusCode code,
                                   const std::string& field = "", const std::string& text = "");

::testing::AssertionResult IsOverload(const absl::Status& status);

}  // namespace tenfold::testing
