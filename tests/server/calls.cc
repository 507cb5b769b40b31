#include "tests/server/calls.h"

#include <grpcpp/generic/generic_stub.h>

#include <cmath>
#include <utility>

#include "tenfold/v1/tenfold.grpc.pb.h"

namespace tenfold::testing {

Channel Dial(const std::string& address,
             const std::shared_ptr<grpc::ChannelCredentials>& credentials,
             grpc::ChannelArguments arguments) {
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(
      address, credentials ? credentials : grpc::InsecureChannelCredentials(), arguments);
}

// At most one operation is pending at a time.
struct RawCall::State {
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    return ok;
  }

  void AwaitWrite() {
    if (std::exchange(writing, false)) writable = Await();
  }

  void StartWrite(const std::string& message) {
    AwaitWrite();
    const grpc::Slice slice(message);
    writing = writable;
    if (writing) stream->Write(grpc::ByteBuffer(&slice, 1), this);
  }

  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  bool writing = false;
  bool writable = true;
  bool readable = true;
  std::optional<absl::Status> status;
};

RawCall::RawCall(const Channel& channel, const std::string& method, const Metadata& metadata,
                 server::Duration timeout)
    : state_(std::make_unique<State>()) {
  for (const auto& [key, value] : metadata) state_->context.AddMetadata(key, value);
  state_->context.set_deadline(std::chrono::system_clock::now() + timeout);
  const std::string path =
      method.starts_with('/') ? method : "/tenfold.v1.TenfoldService/" + method;
  state_->stream = grpc::GenericStub(channel).PrepareCall(&state_->context, path, &state_->queue);
  state_->stream->StartCall(state_.get());
  state_->writable = state_->Await();
}

RawCall::~RawCall() {
  Cancel();
  Finish().IgnoreError();
  state_->queue.Shutdown();
  state_->Await();
}

RawCall& RawCall::Write(const google::protobuf::Message& message) {
  return WriteBytes(message.SerializeAsString());
}

RawCall& RawCall::WriteBytes(const std::string& message) {
  state_->StartWrite(message);
  state_->AwaitWrite();
  return *this;
}

bool RawCall::TryWrite(const google::protobuf::Message& message, server::Duration patience) {
  state_->StartWrite(message.SerializeAsString());
  void* tag = nullptr;
  const auto deadline = std::chrono::system_clock::now() + patience;
  state_->writing =
      state_->queue.AsyncNext(&tag, &state_->writable, deadline) == grpc::CompletionQueue::TIMEOUT;
  return !state_->writing;
}

RawCall& RawCall::Close() {
  state_->AwaitWrite();
  if (std::exchange(state_->writable, false)) {
    state_->stream->WritesDone(state_.get());
    state_->Await();
  }
  return *this;
}

void RawCall::Cancel() { state_->context.TryCancel(); }

std::optional<grpc::ByteBuffer> RawCall::Read() {
  state_->AwaitWrite();
  if (!state_->readable) return std::nullopt;
  grpc::ByteBuffer message;
  state_->stream->Read(&message, state_.get());
  state_->readable = state_->Await();
  return state_->readable ? std::optional(message) : std::nullopt;
}

absl::Status RawCall::Finish() {
  if (state_->status) return *state_->status;
  while (Read()) {
  }
  grpc::Status status;
  state_->stream->Finish(&status, state_.get());
  state_->Await();
  return state_->status.emplace(proto::FromGrpcStatus(status));
}

absl::StatusOr<proto::Outcome> RawCall::ReadPieces() {
  Close();
  proto::PieceReader reader;
  while (const std::optional<grpc::ByteBuffer> piece = Read())
    TENFOLD_RETURN_IF_ERROR(reader.Add(proto::FromBuffer(*piece)));
  TENFOLD_RETURN_IF_ERROR(Finish());
  return std::move(reader).Finish();
}

std::string RawCall::Trailer(const std::string& key) const {
  const auto& trailers = state_->context.GetServerTrailingMetadata();
  const auto found = trailers.find(key);
  return found == trailers.end() ? "" : std::string(found->second.data(), found->second.size());
}

std::string BytesOf(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  EXPECT_TRUE(buffer.DumpToSingleSlice(&slice).ok());
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

std::string BytesOf(const ByteSource& source) {
  std::string bytes(source.size(), '\0');
  EXPECT_TRUE(source.CopyTo(0, std::as_writable_bytes(std::span(bytes))).ok());
  return bytes;
}

absl::StatusOr<v1::ReduceResponse> Reduce(const Channel& channel, const v1::ReduceRequest& request,
                                          const Metadata& metadata) {
  grpc::ClientContext context;
  for (const auto& [key, value] : metadata) context.AddMetadata(key, value);
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(60));
  v1::ReduceResponse response;
  TENFOLD_RETURN_IF_ERROR(proto::FromGrpcStatus(
      v1::TenfoldService::Stub(channel).Reduce(&context, request, &response)));
  return response;
}

absl::StatusOr<Result> ResultOf(const absl::StatusOr<v1::ReduceResponse>& response) {
  TENFOLD_RETURN_IF_ERROR(response.status());
  return ResultOf(proto::DecodeOutcome(*response, nullptr));
}

absl::StatusOr<Result> ResultOf(const absl::StatusOr<proto::Outcome>& outcome) {
  TENFOLD_RETURN_IF_ERROR(outcome.status());
  return std::get<Result>(*outcome);
}

double FirstValue(const absl::StatusOr<Result>& result) {
  EXPECT_TRUE(result.ok()) << result.status();
  return result.ok() ? result->outputs.at(0).values.DoubleAt(0) : NAN;
}

v1::ReduceRequest SumOfOnes(int64_t count) {
  auto request = Parse<v1::ReduceRequest>("tensor { dtype: DTYPE_UINT8 } spec { ops: OP_SUM }");
  request.mutable_tensor()->add_shape(count);
  request.mutable_tensor()->set_data(std::string(count, '\1'));
  return request;
}

absl::StatusOr<std::string> Put(const Channel& channel, v1::Tensor tensor) {
  const std::string data = std::exchange(*tensor.mutable_data(), "");
  v1::PutRequest message;
  *message.mutable_header()->mutable_tensor() = std::move(tensor);
  message.mutable_header()->set_buffer_bytes(std::ssize(data));
  RawCall call(channel, "Put");
  call.Write(message);
  message.Clear();
  for (size_t offset = 0; offset < data.size(); offset += kMiB) {
    message.set_data(data.substr(offset, kMiB));
    call.Write(message);
  }
  TENFOLD_ASSIGN_OR_RETURN(const auto reply, call.ReadReply<v1::PutResponse>());
  return reply.handle();
}

::testing::AssertionResult IsError(const absl::Status& status, StatusCode code,
                                   const std::string& field, const std::string& text) {
  if (status.code() == code && FieldOf(status).value_or("") == field &&
      status.message().find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got " << status << "; wanted " << code << " of field '"
                                       << field << "' with '" << text << "'";
}

::testing::AssertionResult IsOverload(const absl::Status& status) {
  if (absl::IsResourceExhausted(status) && RetryDelayOf(status))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "got " << status;
}

}  // namespace tenfold::testing
