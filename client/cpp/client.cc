#include "tenfold/client/client.h"

#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/worker_pool.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold {

namespace internal = client_internal;

// Null unless the program links tenfold::embedded_client, so that others hold no kernels.
namespace client_internal {
[[gnu::weak]] absl::StatusOr<std::unique_ptr<Link>> OpenEmbeddedLink(const ClientOptions& options);
}

namespace {

absl::StatusOr<std::unique_ptr<internal::Link>> OpenLink(const std::string& target,
                                                         const ClientOptions& options) {
  if (target != kEmbedded) return internal::OpenGrpcLink(target, options);
  if (options.engine_threads < 0) return InvalidField("engine_threads", "it must be 0 or more");
  if (&internal::OpenEmbeddedLink != nullptr) return internal::OpenEmbeddedLink(options);
  return FieldError(absl::StatusCode::kFailedPrecondition, "target",
                    "this program has no embedded engine; link it with tenfold::embedded_client");
}

}  // namespace

Client::Client(std::shared_ptr<internal::Connection> connection,
               std::shared_ptr<internal::WorkerPool> workers)
    : connection_(std::move(connection)), workers_(std::move(workers)) {}

absl::StatusOr<Client> Client::Connect(const std::string& target, const ClientOptions& options) {
  if (options.async_threads < 1) return InvalidField("async_threads", "it must be at least 1");
  auto connection = std::make_shared<internal::Connection>();
  connection->options = options;
  TENFOLD_ASSIGN_OR_RETURN(connection->link, OpenLink(target, options));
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

absl::StatusOr<std::vector<absl::StatusOr<Result>>> Client::ReduceMany(
    std::span<const Reduction> reductions, const CallOptions& options) const {
  const std::vector<BatchItem> items(reductions.begin(), reductions.end());
  TENFOLD_ASSIGN_OR_RETURN(auto replies, RunBatch(items, options));
  std::vector<absl::StatusOr<Result>> results;
  results.reserve(replies.size());
  for (auto& reply : replies) results.push_back(internal::Expect<Result>(std::move(reply)));
  return results;
}

absl::StatusOr<std::vector<absl::StatusOr<BatchReply>>> Client::RunBatch(
    std::span<const BatchItem> items, const CallOptions& options) const {
  return internal::RunBatch({*connection_, options}, items);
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
      internal::Merge({*connection_, options}, states, internal::Merging::kToResult));
}

absl::StatusOr<std::string> Client::MergePartial(std::span<const std::string> states,
                                                 const CallOptions& options) const {
  return internal::Expect<std::string>(
      internal::Merge({*connection_, options}, states, internal::Merging::kToState));
}

absl::StatusOr<std::string> Client::AppendPartial(std::span<const std::string> states,
                                                  const CallOptions& options) const {
  return internal::Expect<std::string>(
      internal::Merge({*connection_, options}, states, internal::Merging::kAppending));
}

absl::StatusOr<Result> Client::Jvp(const Reduction& reduction, const Operand& tangent, Ties ties,
                                   const CallOptions& options) const {
  return internal::Expect<Result>(
      internal::RunAlone({*connection_, options}, JvpCall{reduction, tangent, ties}));
}

absl::StatusOr<Tensor> Client::Vjp(const Reduction& reduction, const Operand& cotangent, Ties ties,
                                   const CallOptions& options) const {
  return internal::Expect<Tensor>(
      internal::RunAlone({*connection_, options}, VjpCall{reduction, cotangent, ties}));
}

absl::StatusOr<std::vector<InferredNode>> Client::InferShapes(std::span<const DeclaredInput> inputs,
                                                              std::span<const Node> nodes,
                                                              const CallOptions& options) const {
  return internal::Expect<std::vector<InferredNode>>(internal::RunAlone(
      {*connection_, options},
      InferShapesCall{{inputs.begin(), inputs.end()}, {nodes.begin(), nodes.end()}}));
}

absl::StatusOr<Handle> Client::Put(const TensorView& tensor, const CallOptions& options) const {
  return Put(Source(tensor), options);
}

absl::StatusOr<Handle> Client::Put(const Source& source, const CallOptions& options) const {
  return internal::Put({*connection_, options}, source, nullptr);
}

absl::StatusOr<Handle> Client::PutMasked(const Source& source, const Source& mask,
                                         const CallOptions& options) const {
  return internal::Put({*connection_, options}, source, &mask);
}

absl::Status Client::Delete(const Handle& handle, const CallOptions& options) const {
  return internal::Delete({*connection_, options}, handle);
}

absl::StatusOr<TensorInfo> Client::Stat(const Handle& handle, const CallOptions& options) const {
  return Stat(Source(handle), options);
}

absl::StatusOr<TensorInfo> Client::Stat(const ServerFile& file, const CallOptions& options) const {
  return Stat(Source(file), options);
}

absl::StatusOr<TensorInfo> Client::Stat(const Source& source, const CallOptions& options) const {
  return internal::Expect<TensorInfo>(
      internal::RunAlone({*connection_, options}, StatCall{source}));
}

absl::StatusOr<TensorInfo> Client::StatWithCoordinates(const Source& source,
                                                       const CallOptions& options) const {
  return internal::Expect<TensorInfo>(
      internal::RunAlone({*connection_, options}, StatCall{source, /*with_coordinates=*/true}));
}

absl::StatusOr<FolderContents> Client::Browse(const std::string& path,
                                              const CallOptions& options) const {
  return internal::Browse({*connection_, options}, path);
}

absl::StatusOr<FileContents> Client::List(const ServerFile& file,
                                          const CallOptions& options) const {
  return internal::List({*connection_, options}, file);
}

absl::StatusOr<Elements> Client::Read(const Source& source, const CallOptions& options) const {
  return internal::Read({*connection_, options}, source, /*distinct=*/false);
}

absl::StatusOr<Tensor> Client::Distinct(const Source& source, const CallOptions& options) const {
  TENFOLD_ASSIGN_OR_RETURN(Elements read,
                           internal::Read({*connection_, options}, source, /*distinct=*/true));
  return std::move(read.values);
}

absl::StatusOr<std::vector<Elements>> Client::Compute(std::span<const Source> outputs,
                                                      const CallOptions& options) const {
  return internal::Compute({*connection_, options}, outputs);
}

absl::StatusOr<StatsReport> Client::Summarize(const ServerFile& file, const StatsOptions& wanted,
                                              const CallOptions& options) const {
  return internal::Summarize({*connection_, options}, file, wanted);
}

absl::StatusOr<DiffReport> Client::Compare(const ServerFile& a, const ServerFile& b,
                                           const DiffOptions& wanted,
                                           const CallOptions& options) const {
  return internal::Compare({*connection_, options}, a, b, wanted);
}

absl::StatusOr<Saved> Client::Save(const SaveSpec& spec, const CallOptions& options) const {
  return internal::Save({*connection_, options}, spec);
}

absl::StatusOr<Explanation> Client::Explain(std::span<const Source> outputs,
                                            const CallOptions& options) const {
  return internal::Explain({*connection_, options}, outputs);
}

absl::StatusOr<ServerInfo> Client::Describe(const CallOptions& options) const {
  return internal::Describe({*connection_, options});
}

absl::Status Client::CheckHealth(const CallOptions& options) const {
  return connection_->link->CheckHealth({*connection_, options});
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
