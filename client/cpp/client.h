// Tenfold's C++ client. A Client is thread-safe, and its copies share its connections.
//
// Calls read the caller's tensors in place. That memory must stay valid and unchanged until the
// call returns or, for an asynchronous one, delivers its result; gRPC holds none of it after that.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tenfold/client/graph.h"
#include "tenfold/client/options.h"
#include "tenfold/client/request.h"
#include "tenfold/client/save.h"
#include "tenfold/core/plan/explanation.h"
#include "tenfold/core/plan/inspection.h"

namespace tenfold {

namespace client_internal {
struct Connection;
class WorkerPool;
}  // namespace client_internal

class Client {
 public:
  // `target` is HOST:PORT, a list such as "10.0.0.1:50051,10.0.0.2:50051", "unix:PATH", any other
  // gRPC target, or kEmbedded. This checks the options; the first call connects.
  static absl::StatusOr<Client> Connect(const std::string& target,
                                        const ClientOptions& options = {});

  absl::StatusOr<Result> Reduce(const Reduction& reduction, const CallOptions& options = {}) const;
  absl::StatusOr<Result> Reduce(Source source, ReduceSpec spec,
                                const CallOptions& options = {}) const;

  // Many calls for the cost of one. Each succeeds or fails alone, and those that read one source
  // share a read of it.
  absl::StatusOr<std::vector<absl::StatusOr<Result>>> ReduceMany(
      std::span<const Reduction> reductions, const CallOptions& options = {}) const;
  absl::StatusOr<std::vector<absl::StatusOr<BatchReply>>> RunBatch(
      std::span<const BatchItem> items, const CallOptions& options = {}) const;

  // The elements of some sources, such as those of graph.h, from one plan; and that plan alone.
  absl::StatusOr<std::vector<Elements>> Compute(std::span<const Source> outputs,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<Explanation> Explain(std::span<const Source> outputs,
                                      const CallOptions& options = {}) const;
  // The same, into a Zarr store or a file beside the server. It is whole, or else left as it was.
  absl::StatusOr<Saved> Save(const SaveSpec& spec, const CallOptions& options = {}) const;

  // The state of a reduction over the part of a larger tensor at `placement`.
  absl::StatusOr<std::string> ReducePartial(const Reduction& reduction, const Placement& placement,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<Result> Merge(std::span<const std::string> states,
                               const CallOptions& options = {}) const;
  absl::StatusOr<std::string> MergePartial(std::span<const std::string> states,
                                           const CallOptions& options = {}) const;
  // The same, with each state's elements put after those before it. BatchAccumulator uses it.
  absl::StatusOr<std::string> AppendPartial(std::span<const std::string> states,
                                            const CallOptions& options = {}) const;

  absl::StatusOr<Result> Jvp(const Reduction& reduction, const Operand& tangent,
                             Ties ties = Ties::kShare, const CallOptions& options = {}) const;
  absl::StatusOr<Tensor> Vjp(const Reduction& reduction, const Operand& cotangent,
                             Ties ties = Ties::kShare, const CallOptions& options = {}) const;

  absl::StatusOr<std::vector<InferredNode>> InferShapes(std::span<const DeclaredInput> inputs,
                                                        std::span<const Node> nodes,
                                                        const CallOptions& options = {}) const;

  // Among replicas, Put and every call with a handle go to one and the same.
  absl::StatusOr<Handle> Put(const TensorView& tensor, const CallOptions& options = {}) const;
  // What is beside the server is read there, and never travels.
  absl::StatusOr<Handle> Put(const Source& source, const CallOptions& options = {}) const;
  // The mask is stored too, and applies to every use of the handle.
  absl::StatusOr<Handle> PutMasked(const Source& source, const Source& mask,
                                   const CallOptions& options = {}) const;
  absl::Status Delete(const Handle& handle, const CallOptions& options = {}) const;

  absl::StatusOr<TensorInfo> Stat(const Handle& handle, const CallOptions& options = {}) const;
  absl::StatusOr<TensorInfo> Stat(const ServerFile& file, const CallOptions& options = {}) const;
  absl::StatusOr<TensorInfo> Stat(const Source& source, const CallOptions& options = {}) const;
  // Stat, with `coordinates` too.
  absl::StatusOr<TensorInfo> StatWithCoordinates(const Source& source,
                                                 const CallOptions& options = {}) const;
  // An empty path gives the mounts that the caller may read.
  absl::StatusOr<FolderContents> Browse(const std::string& path = "",
                                        const CallOptions& options = {}) const;
  absl::StatusOr<FileContents> List(const ServerFile& file, const CallOptions& options = {}) const;
  // The statistics of every array in a file, a store or a checkpoint, the suspects first.
  absl::StatusOr<StatsReport> Summarize(const ServerFile& file, const StatsOptions& wanted = {},
                                        const CallOptions& options = {}) const;
  // How the arrays of two of those differ. Errors and tolerances are relative to `b`.
  absl::StatusOr<DiffReport> Compare(const ServerFile& a, const ServerFile& b,
                                     const DiffOptions& wanted = {},
                                     const CallOptions& options = {}) const;
  absl::StatusOr<Elements> Read(const Source& source, const CallOptions& options = {}) const;
  // The distinct integers that are not missing, in rising order.
  absl::StatusOr<Tensor> Distinct(const Source& source, const CallOptions& options = {}) const;

  absl::StatusOr<ServerInfo> Describe(const CallOptions& options = {}) const;
  // OK if the server's standard health service says that it is serving.
  absl::Status CheckHealth(const CallOptions& options = {}) const;

  // Asynchronous calls run on the client's threads. Destroying its last copy waits for them.
  std::future<absl::StatusOr<Result>> ReduceAsync(Reduction reduction,
                                                  CallOptions options = {}) const;
  // `done` runs once, on one of those threads. It must not throw.
  void ReduceAsync(Reduction reduction, CallOptions options,
                   std::function<void(absl::StatusOr<Result>)> done) const;

  // Makes any call asynchronous: the future gets `call(client, options)`.
  template <typename Call>
  auto Async(Call call, CallOptions options = {}) const {
    using Value = std::invoke_result_t<Call&, const Client&, const CallOptions&>;
    auto task = std::make_shared<std::packaged_task<Value(const Client&, const CallOptions&)>>(
        std::move(call));
    std::future<Value> future = task->get_future();
    Submit([task](const Client& client, const CallOptions& left) { (*task)(client, left); },
           std::move(options));
    return future;
  }

 private:
  Client(std::shared_ptr<client_internal::Connection> connection,
         std::shared_ptr<client_internal::WorkerPool> workers);

  void Submit(std::function<void(const Client&, const CallOptions&)> task,
              CallOptions options) const;

  std::shared_ptr<client_internal::Connection> connection_;
  std::shared_ptr<client_internal::WorkerPool> workers_;
};

// How long a busy server asked the caller to wait, if `status` is such a refusal.
std::optional<std::chrono::nanoseconds> RetryHint(const absl::Status& status);

}  // namespace tenfold
