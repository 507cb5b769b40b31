// A Link over gRPC calls that carry raw buffers, so that payloads are not copied.
#include <grpcpp/generic/generic_stub.h>

#include "client/cpp/internal/call.h"
#include "client/cpp/internal/channel.h"
#include "client/cpp/internal/usage.h"
#include "google/protobuf/unknown_field_set.h"
#include "tenfold/proto/rpc/buffer.h"
#include "tenfold/proto/rpc/status.h"

namespace tenfold::client_internal {
namespace {

std::string PathOf(const Method& method) {
  return std::string("/tenfold.v1.TenfoldService/") + method.name;
}

// The context of one gRPC call, and a queue on which it has one operation pending at a time.
class Attempt {
 public:
  Attempt(const Call& call, std::shared_ptr<grpc::Channel> channel, int64_t message_bytes)
      : stub(std::move(channel)), on_stop_(call.options().stop, Cancel{&context}) {
    if (const auto left = call.TimeLeft())
      context.set_deadline(std::chrono::system_clock::now() + *left);
    const std::string& token = call.connection().options.token;
    if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
    context.AddMetadata(proto::kMessageBytesKey, std::to_string(message_bytes));
    const std::string& trace = call.options().traceparent;
    if (!trace.empty()) context.AddMetadata(proto::kTraceParentKey, trace);
  }

  // Waits for the pending operation, and says whether it succeeded.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  }

  // Precondition: the status has arrived.
  void ReportUsage(const CallOptions& options) const {
    if (!options.on_usage) return;
    const auto trailer = [&](const char* key) {
      const auto& trailers = context.GetServerTrailingMetadata();
      const auto found = trailers.find(key);
      return found == trailers.end() ? "" : std::string(found->second.data(), found->second.size());
    };
    const std::string figures = trailer(proto::kUsageKey);
    if (!figures.empty()) options.on_usage(ParseUsage(trailer(proto::kRequestIdKey), figures));
  }

  grpc::GenericStub stub;
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  grpc::Status status;

 private:
  struct Cancel {
    grpc::ClientContext* context;
    void operator()() const { context->TryCancel(); }
  };
  std::stop_callback<Cancel> on_stop_;
};

// Gives an invalid buffer after the last message.
absl::StatusOr<grpc::ByteBuffer> NextBuffer(const Requests& requests) {
  TENFOLD_ASSIGN_OR_RETURN(const proto::Parcel parcel, requests.next());
  if (parcel.message == nullptr) return grpc::ByteBuffer();
  return proto::JoinMessage(*parcel.message, parcel.payloads);
}

absl::Status Deliver(const grpc::ByteBuffer& buffer, const Replies& replies) {
  proto::Parcel parcel{std::unique_ptr<google::protobuf::Message>(replies.prototype.New())};
  TENFOLD_ASSIGN_OR_RETURN(parcel.payloads, proto::SplitMessage(buffer, *parcel.message));
  return replies.receive(parcel);
}

class GrpcLink final : public Link {
 public:
  explicit GrpcLink(Channels channels) : channels_(std::move(channels)) {}

  [[nodiscard]] bool shares_memory() const override { return false; }

  absl::StatusOr<proto::Payloads> Unary(const Call& call, const Method& method,
                                        const google::protobuf::Message& request,
                                        const proto::Payloads& payloads,
                                        google::protobuf::Message& reply) override {
    TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer sent, proto::JoinMessage(request, payloads));
    grpc::ByteBuffer received;
    TENFOLD_RETURN_IF_ERROR(Exchange(call, PathOf(method), method.pinned, sent, received));
    return proto::SplitMessage(received, reply);
  }

  absl::Status Stream(const Call& call, const Method& method, const Requests& requests,
                      const Replies& replies) override {
    Attempt attempt(call, ChannelFor(method.pinned), requests.max_bytes);
    const auto rpc = attempt.stub.PrepareCall(&attempt.context, PathOf(method), &attempt.queue);
    rpc->StartCall(&attempt);

    absl::Status own_error;
    bool open = true;
    while (open) {
      // The next message is made while the one before it is being sent.
      const absl::StatusOr<grpc::ByteBuffer> message = NextBuffer(requests);
      own_error = message.status();
      open = attempt.Await() && message.ok();
      if (open && message->Valid()) {
        rpc->Write(*message, &attempt);
      } else if (open) {
        rpc->WritesDone(&attempt);
        attempt.Await();
        open = false;
      }
    }
    while (own_error.ok()) {
      grpc::ByteBuffer reply;
      rpc->Read(&reply, &attempt);
      if (!attempt.Await()) break;
      own_error = Deliver(reply, replies);
    }
    if (!own_error.ok()) attempt.context.TryCancel();
    rpc->Finish(&attempt.status, &attempt);
    attempt.Await();
    attempt.ReportUsage(call.options());
    return own_error.ok() ? proto::FromGrpcStatus(attempt.status) : own_error;
  }

  // Linking the health protocol's descriptors would clash with a program's own copy of them, and
  // the request is empty and the reply a single enum.
  absl::Status CheckHealth(const Call& call) override {
    constexpr uint64_t kServing = 1;
    const grpc::Slice empty;
    grpc::ByteBuffer reply;
    TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
      return Exchange(call, "/grpc.health.v1.Health/Check", /*pinned=*/true,
                      grpc::ByteBuffer(&empty, 1), reply);
    }));
    grpc::Slice bytes;
    google::protobuf::UnknownFieldSet fields;
    const bool serving = reply.DumpToSingleSlice(&bytes).ok() &&
                         fields.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())) &&
                         !fields.empty() && fields.field(0).number() == 1 &&
                         fields.field(0).type() == google::protobuf::UnknownField::TYPE_VARINT &&
                         fields.field(0).varint() == kServing;
    return serving ? absl::OkStatus() : absl::UnavailableError("the server says it is not serving");
  }

 private:
  [[nodiscard]] const std::shared_ptr<grpc::Channel>& ChannelFor(bool pinned) const {
    return pinned ? channels_.pinned : channels_.balanced;
  }

  absl::Status Exchange(const Call& call, const std::string& path, bool pinned,
                        const grpc::ByteBuffer& request, grpc::ByteBuffer& reply) const {
    Attempt attempt(call, ChannelFor(pinned), static_cast<int64_t>(request.Length()));
    const auto rpc = attempt.stub.PrepareUnaryCall(&attempt.context, path, request, &attempt.queue);
    rpc->StartCall();
    rpc->Finish(&reply, &attempt.status, &attempt);
    attempt.Await();
    attempt.ReportUsage(call.options());
    return proto::FromGrpcStatus(attempt.status);
  }

  const Channels channels_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> OpenGrpcLink(const std::string& target,
                                                   const ClientOptions& options) {
  TENFOLD_ASSIGN_OR_RETURN(Channels channels, OpenChannels(target, options));
  return std::make_unique<GrpcLink>(std::move(channels));
}

}  // namespace tenfold::client_internal
