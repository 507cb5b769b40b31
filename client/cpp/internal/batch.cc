// The unary calls, alone or in a batch. Both ways describe an item and read its reply alike.
#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/streams.h"
#include "tenfold/proto/inference.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/status.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::client_internal {
namespace {

using ItemRequest = v1::BatchRequest::Item;
using ItemResponse = v1::BatchResponse::Item;
using BatchReplies = std::vector<absl::StatusOr<BatchReply>>;

// A batch goes in requests of about this size, which a server with its default limits takes.
constexpr int64_t kBatchMetadataBytes = int64_t{256} << 10;
constexpr int64_t kBatchDataBytes = int64_t{8} << 20;

struct ItemDescriber {
  Packer& packer;
  ItemRequest& out;

  absl::Status operator()(const Reduction& reduction) const {
    return packer.Describe(reduction, *out.mutable_reduce());
  }
  absl::Status operator()(const JvpCall& call) const {
    v1::JvpRequest& jvp = *out.mutable_jvp();
    jvp.set_ties(proto::EncodeTies(call.ties));
    TENFOLD_RETURN_IF_ERROR(packer.Describe(call.reduction, *jvp.mutable_request()));
    return packer.Describe(call.tangent.source, call.tangent.views, "tangent",
                           *jvp.mutable_tangent());
  }
  absl::Status operator()(const VjpCall& call) const {
    v1::VjpRequest& vjp = *out.mutable_vjp();
    vjp.set_ties(proto::EncodeTies(call.ties));
    TENFOLD_RETURN_IF_ERROR(packer.Describe(call.reduction, *vjp.mutable_request()));
    return packer.Describe(call.cotangent.source, call.cotangent.views, "cotangent",
                           *vjp.mutable_cotangent());
  }
  absl::Status operator()(const StatCall& call) const {
    out.mutable_stat()->set_with_coordinates(call.with_coordinates);
    return packer.Describe(call.source, {}, "operand", *out.mutable_stat()->mutable_operand());
  }
  absl::Status operator()(const InferShapesCall& call) const {
    *out.mutable_infer_shapes() = proto::EncodeGraph(call.inputs, call.nodes);
    return absl::OkStatus();
  }
};

template <typename T>
absl::StatusOr<BatchReply> AsReply(absl::StatusOr<T> value) {
  if (!value.ok()) return value.status();
  return BatchReply(*std::move(value));
}

absl::StatusOr<BatchReply> DecodeItem(const ItemResponse& item, const proto::Payloads& payloads) {
  if (item.has_reduce() || item.has_jvp()) {
    const v1::ReduceResponse& result = item.has_jvp() ? item.jvp().tangent() : item.reduce();
    return AsReply(Expect<Result>(proto::DecodeOutcome(result, &payloads)));
  }
  if (item.has_vjp())
    return AsReply(proto::DecodeOwnedTensor(item.vjp().cotangent(), &payloads, "cotangent"));
  if (item.has_stat()) return AsReply(DecodeInfo(item.stat()));
  if (item.has_infer_shapes()) return AsReply(proto::DecodeInferred(item.infer_shapes()));
  if (item.error().code() != 0) return proto::DecodeStatus(item.error(), &payloads);
  return absl::DataLossError("an item of the reply has no outcome");
}

absl::StatusOr<BatchReply> RunAloneWithin(const Call& call, const BatchItem& item, int64_t limit) {
  ItemRequest request;
  ItemResponse response;
  Packer packer(call);
  TENFOLD_RETURN_IF_ERROR(std::visit(ItemDescriber{packer, request}, item));
  TENFOLD_RETURN_IF_ERROR(packer.Attach(request, limit).status());
  const auto send = [&](const char* method, const auto& message, auto* reply) {
    return call.Unary({method, packer.pinned()}, message, packer.payloads(), *reply);
  };
  const absl::StatusOr<proto::Payloads> payloads = [&] {
    if (request.has_reduce()) return send("Reduce", request.reduce(), response.mutable_reduce());
    if (request.has_jvp()) return send("Jvp", request.jvp(), response.mutable_jvp());
    if (request.has_vjp()) return send("Vjp", request.vjp(), response.mutable_vjp());
    if (request.has_stat()) return send("Stat", request.stat(), response.mutable_stat());
    return send("InferShapes", request.infer_shapes(), response.mutable_infer_shapes());
  }();
  TENFOLD_RETURN_IF_ERROR(payloads.status());
  TENFOLD_RETURN_IF_ERROR(packer.CheckUnchanged());
  return DecodeItem(response, *payloads);
}

// Sends as many of the items as suit one request, and gives their replies.
absl::StatusOr<BatchReplies> RunLeadingItems(const Call& call, std::span<const BatchItem> items,
                                             int64_t limit) {
  v1::BatchRequest request;
  Packer packer(call);
  BatchReplies replies;
  std::vector<size_t> sent;  // Their places among the replies.
  int64_t metadata = 0;
  int64_t data = 0;
  for (const BatchItem& item : items) {
    const size_t before = packer.size();
    ItemRequest& described = *request.add_items();
    const absl::Status status = std::visit(ItemDescriber{packer, described}, item);
    metadata += static_cast<int64_t>(described.ByteSizeLong()) + kFramingBytes;
    data += packer.PendingBytes(before);
    const bool overflows =
        !sent.empty() && !call.link().shares_memory() &&
        (metadata > kBatchMetadataBytes || metadata + data > std::min(kBatchDataBytes, limit));
    if (overflows || !status.ok()) {
      packer.Truncate(before);
      request.mutable_items()->RemoveLast();
    }
    if (overflows) break;
    if (status.ok()) sent.push_back(replies.size());
    replies.emplace_back(status.ok() ? absl::UnknownError("it is pending") : status);
  }
  request.set_report_progress(call.options().work_progress && !call.link().shares_memory());
  TENFOLD_ASSIGN_OR_RETURN(const int64_t bytes, packer.Attach(request, limit));

  size_t received = 0;
  const auto receive = [&](const proto::Parcel& reply) {
    const auto& response = static_cast<const v1::BatchResponse&>(*reply.message);
    if (response.has_progress()) ReportWork(call, response.progress());
    for (const ItemResponse& item : response.items()) {
      if (received < sent.size()) replies[sent[received]] = DecodeItem(item, reply.payloads);
      ++received;
    }
    return absl::OkStatus();
  };
  TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
    received = 0;
    return Upload<v1::BatchRequest>{request, packer, bytes}.Send(
        call, {"Batch", packer.pinned()}, {v1::BatchResponse::default_instance(), receive});
  }));
  TENFOLD_RETURN_IF_ERROR(packer.CheckUnchanged());
  if (received == sent.size()) return replies;
  return absl::DataLossError("the reply does not have one outcome for each item");
}

}  // namespace

absl::StatusOr<BatchReply> RunAlone(const Call& call, const BatchItem& item) {
  return WithinMessageLimit(call, [&](int64_t limit) { return RunAloneWithin(call, item, limit); });
}

absl::StatusOr<BatchReplies> RunBatch(const Call& call, std::span<const BatchItem> items) {
  BatchReplies replies;
  size_t most = items.size();
  while (replies.size() < items.size()) {
    const auto next = items.subspan(replies.size(), std::min(most, items.size() - replies.size()));
    absl::StatusOr<BatchReplies> more =
        WithinMessageLimit(call, [&](int64_t limit) { return RunLeadingItems(call, next, limit); });
    // One item past a limit on messages, or many large results, must not fail the others.
    const absl::Status& status = more.status();
    const bool is_refusal = absl::IsInvalidArgument(status) ||
                            (absl::IsResourceExhausted(status) && !RetryDelayOf(status));
    if (!is_refusal) {
      TENFOLD_RETURN_IF_ERROR(status);
      std::ranges::move(*more, std::back_inserter(replies));
    } else if (next.size() > 1) {
      most = next.size() / 2;
      continue;
    } else {
      replies.push_back(RunAlone(call, next[0]));
    }
    most = std::min(2 * next.size(), items.size());
  }
  return replies;
}

}  // namespace tenfold::client_internal
