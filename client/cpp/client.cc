#include "tenfold/client/client.h"

#include "client/cpp/internal/encode.h"
#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/worker_pool.h"
#include "google/protobuf/unknown_field_set.h"
#include "tenfold/proto/inference.h"

namespace tenfold {
namespace client_internal {
namespace {

// For the methods whose messages hold no tensor data.
template <typename Response>
absl::StatusOr<Response> Ask(const Call& call, const Method& method,
                             const google::protobuf::Message& request) {
  TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer reply,
                           call.Unary(method, proto::Serialize(request)));
  Response response;
  TENFOLD_RETURN_IF_ERROR(proto::SplitMessage(reply, response).status());
  return response;
}

absl::StatusOr<TensorInfo> Stat(const Call& call, const v1::StatRequest& request) {
  TENFOLD_ASSIGN_OR_RETURN(
      const auto response,
      Ask<v1::StatResponse>(call, Method::Named("Stat", request.has_handle()), request));
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype, proto::DecodeDType(response.dtype(), "dtype"));
  return TensorInfo{dtype, proto::DecodeDims(response.shape())};
}

template <typename T>
absl::StatusOr<T> Expect(absl::StatusOr<proto::Outcome> outcome) {
  if (!outcome.ok()) return outcome.status();
  if (T* value = std::get_if<T>(&*outcome)) return std::move(*value);
  return absl::DataLossError("the reply is not of the kind that was asked for");
}

}  // namespace

absl::StatusOr<ServerInfo> Describe(const Call& call) {
  TENFOLD_ASSIGN_OR_RETURN(
      const auto server,
      Ask<v1::DescribeResponse>(call, Method::Named("Describe"), v1::DescribeRequest()));
  const v1::Limits& limits = server.limits();
  if (limits.max_message_bytes() > 0)
    call.connection().max_message_bytes = limits.max_message_bytes();
  return ServerInfo{.version = server.version(),
                    .simd_target = server.simd_target(),
                    .threads = server.threads(),
                    .files_enabled = server.files_enabled(),
                    .max_message_bytes = limits.max_message_bytes(),
                    .max_metadata_bytes = limits.max_metadata_bytes(),
                    .max_result_bytes = limits.max_result_bytes(),
                    .max_expanded_elements = limits.max_expanded_elements(),
                    .max_rank = limits.max_rank(),
                    .max_inference_nodes = limits.max_inference_nodes(),
                    .memory_limit_bytes = limits.memory_limit_bytes(),
                    .store_idle_seconds = limits.store_idle_seconds()};
}

absl::Status Delete(const Call& call, const Handle& handle) {
  v1::DeleteRequest request;
  request.set_handle(handle.id);
  return Ask<v1::DeleteResponse>(call, Method::Named("Delete", /*pinned=*/true), request).status();
}

}  // namespace client_internal

namespace internal = client_internal;

Client::Client(std::shared_ptr<internal::Connection> connection,
               std::shared_ptr<internal::WorkerPool> workers)
    : connection_(std::move(connection)), workers_(std::move(workers)) {}

absl::StatusOr<Client> Client::Connect(const std::string& target, const ClientOptions& options) {
  if (options.async_threads < 1) return InvalidField("async_threads", "it must be at least 1");
  auto connection = std::make_shared<internal::Connection>();
  connection->options = options;
  TENFOLD_ASSIGN_OR_RETURN(connection->channels, internal::OpenChannels(target, options));
  return Client(std::move(connection),
                std::make_shared<internal::WorkerPool>(options.async_threads));
}

absl::StatusOr<Result> Client::Reduce(const Reduction& reduction,
                                      const CallOptions& options) const {
  return internal::Expect<Result>(internal::Reduce({*connection_, options}, reduction, nullptr));
}

absl::StatusOr<Result> Client::Reduce(Source source, ReduceSpec spec,
                                      const CallOptions& options) const {
  return Reduce(Reduction{std::move(source), std::move(spec)}, options);
}

absl::StatusOr<std::string> Client::ReducePartial(const Reduction& reduction,
                                                  const Placement& placement,
                                                  const CallOptions& options) const {
  return internal::Expect<std::string>(
      internal::Reduce({*connection_, options}, reduction, &placement));
}

absl::StatusOr<Result> Client::Merge(std::span<const std::string> states,
                                     const CallOptions& options) const {
  return internal::Expect<Result>(
      internal::Merge({*connection_, options}, states, /*partial=*/false));
}

absl::StatusOr<std::string> Client::MergePartial(std::span<const std::string> states,
                                                 const CallOptions& options) const {
  return internal::Expect<std::string>(
      internal::Merge({*connection_, options}, states, /*partial=*/true));
}

absl::StatusOr<Result> Client::Jvp(const Reduction& reduction, const Operand& tangent, Ties ties,
                                   const CallOptions& options) const {
  return internal::Expect<Result>(internal::Jvp({*connection_, options}, reduction, tangent, ties));
}

absl::StatusOr<Tensor> Client::Vjp(const Reduction& reduction, const Operand& cotangent, Ties ties,
                                   const CallOptions& options) const {
  return internal::Vjp({*connection_, options}, reduction, cotangent, ties);
}

absl::StatusOr<std::vector<InferredNode>> Client::InferShapes(std::span<const DeclaredInput> inputs,
                                                              std::span<const Node> nodes,
                                                              const CallOptions& options) const {
  TENFOLD_ASSIGN_OR_RETURN(const auto response,
                           internal::Ask<v1::InferShapesResponse>(
                               {*connection_, options}, internal::Method::Named("InferShapes"),
                               proto::EncodeGraph(inputs, nodes)));
  return proto::DecodeInferred(response);
}

absl::StatusOr<Handle> Client::Put(const TensorView& tensor, const CallOptions& options) const {
  return internal::Put({*connection_, options}, tensor);
}

absl::StatusOr<TensorInfo> Client::Stat(const Handle& handle, const CallOptions& options) const {
  v1::StatRequest request;
  request.set_handle(handle.id);
  return internal::Stat({*connection_, options}, request);
}

absl::StatusOr<TensorInfo> Client::Stat(const ServerFile& file, const CallOptions& options) const {
  v1::StatRequest request;
  internal::EncodeFile(file, *request.mutable_file());
  return internal::Stat({*connection_, options}, request);
}

absl::Status Client::Delete(const Handle& handle, const CallOptions& options) const {
  return internal::Delete({*connection_, options}, handle);
}

absl::StatusOr<ServerInfo> Client::Describe(const CallOptions& options) const {
  return internal::Describe({*connection_, options});
}

// Linking the health protocol's descriptors would clash with a program's own copy of them, and the
// request is empty and the reply a single enum.
absl::Status Client::CheckHealth(const CallOptions& options) const {
  constexpr uint64_t kServing = 1;
  const grpc::Slice empty;
  TENFOLD_ASSIGN_OR_RETURN(
      const grpc::ByteBuffer reply,
      internal::Call(*connection_, options)
          .Unary({"/grpc.health.v1.Health/Check", /*pinned=*/true}, grpc::ByteBuffer(&empty, 1)));
  grpc::Slice bytes;
  google::protobuf::UnknownFieldSet fields;
  const bool serving = reply.DumpToSingleSlice(&bytes).ok() &&
                       fields.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())) &&
                       !fields.empty() && fields.field(0).number() == 1 &&
                       fields.field(0).type() == google::protobuf::UnknownField::TYPE_VARINT &&
                       fields.field(0).varint() == kServing;
  return serving ? absl::OkStatus() : absl::UnavailableError("the server says it is not serving");
}

std::future<absl::StatusOr<Result>> Client::ReduceAsync(Reduction reduction,
                                                        CallOptions options) const {
  return Async(
      [reduction = std::move(reduction)](const Client& client, const CallOptions& left) {
        return client.Reduce(reduction, left);
      },
      std::move(options));
}

void Client::ReduceAsync(Reduction reduction, CallOptions options,
                         std::function<void(absl::StatusOr<Result>)> done) const {
  Submit(
      [reduction = std::move(reduction), done = std::move(done)](
          const Client& client, const CallOptions& left) { done(client.Reduce(reduction, left)); },
      std::move(options));
}

void Client::Submit(std::function<void(const Client&, const CallOptions&)> task,
                    CallOptions options) const {
  // A task's client has no share in the pool, or the pool would never wait for it. What such a
  // client is asked to do asynchronously it does at once, so that no thread waits for the others.
  if (workers_ == nullptr) return task(*this, options);
  workers_->Submit([client = Client(connection_, nullptr), task = std::move(task),
                    options = std::move(options),
                    submitted = std::chrono::steady_clock::now()]() mutable {
    if (options.timeout) *options.timeout -= std::chrono::steady_clock::now() - submitted;
    task(client, options);
  });
}

std::optional<std::chrono::nanoseconds> RetryHint(const absl::Status& status) {
  return RetryDelayOf(status);
}

}  // namespace tenfold
