// The calls, over any Link. Each works out how to send its tensors within the server's limit on a
// message, which it learns only when the server has refused one.
#pragma once

#include <span>
#include <string>

#include "client/cpp/internal/call.h"
#include "tenfold/client/request.h"
#include "tenfold/client/save.h"
#include "tenfold/core/plan/explanation.h"
#include "tenfold/core/plan/inspection.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/proto/result.h"

namespace tenfold::client_internal {

// With a placement the outcome is a state.
absl::StatusOr<proto::Outcome> Reduce(const Call& call, const Reduction& reduction,
                                      const Placement* placement);
enum class Merging : uint8_t { kToResult, kToState, kAppending };  // The last gives a state too.
absl::StatusOr<proto::Outcome> Merge(const Call& call, std::span<const std::string> states,
                                     Merging merging);

// `mask` may be null.
absl::StatusOr<Handle> Put(const Call& call, const Source& source, const Source* mask);
absl::Status Delete(const Call& call, const Handle& handle);
// Deletes a tensor that nobody will use, even if the call has run out of time.
void Discard(const Call& call, const Handle& handle);

absl::StatusOr<ServerInfo> Describe(const Call& call);
absl::StatusOr<FolderContents> Browse(const Call& call, const std::string& path);
absl::StatusOr<FileContents> List(const Call& call, const ServerFile& file);
absl::StatusOr<StatsReport> Summarize(const Call& call, const ServerFile& file,
                                      const StatsOptions& options);
absl::StatusOr<DiffReport> Compare(const Call& call, const ServerFile& a, const ServerFile& b,
                                   const DiffOptions& options);
absl::StatusOr<Elements> Read(const Call& call, const Source& source, bool distinct);
absl::StatusOr<std::vector<Elements>> Compute(const Call& call, std::span<const Source> outputs);
absl::StatusOr<Explanation> Explain(const Call& call, std::span<const Source> outputs);
absl::StatusOr<Saved> Save(const Call& call, const SaveSpec& spec);
absl::StatusOr<TensorInfo> DecodeInfo(const v1::StatResponse& stat);

// Makes the item's own unary call.
absl::StatusOr<BatchReply> RunAlone(const Call& call, const BatchItem& item);
absl::StatusOr<std::vector<absl::StatusOr<BatchReply>>> RunBatch(const Call& call,
                                                                 std::span<const BatchItem> items);

template <typename T, typename Variant>
absl::StatusOr<T> Expect(absl::StatusOr<Variant> reply) {
  if (!reply.ok()) return reply.status();
  if (T* value = std::get_if<T>(&*reply)) return std::move(*value);
  return absl::DataLossError("the reply is not of the kind that was asked for");
}

// Gives `send` the limit on a message. If that was wrong and `send` is refused, tries once more.
template <typename Send>
auto WithinMessageLimit(const Call& call, const Send& send) {
  const int64_t assumed = call.connection().max_message_bytes;
  auto reply = send(assumed);
  if (!absl::IsResourceExhausted(reply.status()) || RetryDelayOf(reply.status()) ||
      call.link().shares_memory()) {
    return reply;
  }
  const absl::StatusOr<ServerInfo> server = Describe(call);
  if (!server.ok() || server->max_message_bytes == assumed) return reply;
  return send(server->max_message_bytes);
}

}  // namespace tenfold::client_internal
