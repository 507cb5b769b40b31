#include "server/methods/reply.h"

#include <algorithm>
#include <limits>

#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// Protobuf's own limit on a message, less room for the fields around the result.
constexpr int64_t kMaxUnaryResultBytes = std::numeric_limits<int32_t>::max() - kMiB;
// A one-byte element takes 8 bytes in a list that grows by doubling, and up to 10 when encoded.
constexpr int64_t kTypedListExpansion = 32;

}  // namespace

ReplyForm UnaryReplyForm(const v1::ReduceRequest& request) {
  const bool typed = request.typed_results() || proto::HasTypedValues(request.tensor());
  return typed && !request.has_partial() ? ReplyForm::kTypedLists : ReplyForm::kBytes;
}

absl::StatusOr<int64_t> ReplyBytes(const MethodLimits& limits, int64_t result_bytes, ReplyForm form,
                                   std::string_view field) {
  const bool typed = form == ReplyForm::kTypedLists;
  CostLimits cost = limits.cost();
  int64_t& most = cost.max_result_bytes;
  if (typed || (form == ReplyForm::kBytes && !limits.in_process)) {
    most = std::min(most, kMaxUnaryResultBytes);
  }
  if (typed) most /= kTypedListExpansion;
  if (absl::Status status = CheckResultBytes(result_bytes, cost, field); !status.ok()) {
    if (limits.in_process || field == "partial") return status;
    return InvalidField(field, CauseOf(status) + ", but compute and save are not bound by it");
  }
  return typed ? result_bytes * (1 + kTypedListExpansion) : result_bytes;
}

v1::ReduceResponse Encode(proto::Outcome outcome, ReplyForm form, proto::Payloads& payloads) {
  if (form == ReplyForm::kTypedLists) return proto::EncodeTypedResult(std::get<Result>(outcome));
  return proto::EncodeOutcome(std::move(outcome), &payloads);
}

absl::Status Send(CallScope& scope, proto::Outcome outcome, const proto::Payloads& /*payloads*/) {
  const int64_t piece_bytes = scope.resources.limits.in_process ? kNoLimit : proto::kPieceBytes;
  for (proto::Parcel& piece : proto::EncodePieces(std::move(outcome), piece_bytes)) {
    TENFOLD_RETURN_IF_ERROR(scope.send(std::move(piece)));
  }
  return absl::OkStatus();
}

}  // namespace tenfold::server
