// Reduce, which is unary or a stream as its sizes need, and Merge.
#include "absl/strings/str_format.h"
#include "client/cpp/internal/operations.h"
#include "client/cpp/internal/streams.h"
#include "tenfold/core/plan/mask.h"
#include "tenfold/core/plan/plan.h"
#include "tenfold/proto/spec.h"

namespace tenfold::client_internal {
namespace {

using proto::kPieceBytes;
using proto::Outcome;

// A mask up to this size rides in the header, where it is sent once however it is broadcast.
constexpr int64_t kMaxHeaderMaskBytes = int64_t{2} << 20;

// Whether another operand may have axes that the local input lacks.
bool MayWiden(const Reduction& reduction, const TensorView& input) {
  if (reduction.second || !reduction.weights) return reduction.second.has_value();
  const auto weights = LocalView(*reduction.weights, {}, "weights");
  return !weights.ok() || !*weights ||
         !BroadcastLayout((*weights)->layout, input.layout.shape, "weights").ok();
}

bool ResultIsSmall(const Reduction& reduction, const std::optional<TensorView>& input) {
  const ReduceSpec& spec = reduction.spec;
  if (input && !MayWiden(reduction, *input)) {
    const absl::StatusOr<Plan> plan = MakePlan(spec, input->layout.dtype, input->layout.shape);
    if (plan.ok() && !reduction.labels) return ResultBytes(*plan) <= kPieceBytes;
  }
  return !spec.axes && spec.batch_rank == 0 && reduction.axis_names.empty() && !reduction.labels &&
         !spec.top;
}

// One way of sending a reduction, under one limit on a message.
class Reducer {
 public:
  Reducer(const Call& call, const Reduction& reduction, int64_t limit)
      : call_(call), reduction_(reduction), limit_(limit), packer_(call) {}

  absl::StatusOr<Outcome> Run(const Placement* placement) {
    TENFOLD_RETURN_IF_ERROR(packer_.Describe(reduction_, request()));
    if (placement != nullptr) *request().mutable_partial() = proto::EncodePlacement(*placement);
    TENFOLD_ASSIGN_OR_RETURN(input_, LocalView(reduction_.source, reduction_.views, "tensor"));
    TENFOLD_ASSIGN_OR_RETURN(const bool unary, IsUnary(placement != nullptr));
    TENFOLD_ASSIGN_OR_RETURN(Outcome outcome, unary ? Unary() : Streamed());
    TENFOLD_RETURN_IF_ERROR(packer_.CheckUnchanged());
    return outcome;
  }

 private:
  v1::ReduceRequest& request() { return *first_.mutable_header()->mutable_request(); }
  [[nodiscard]] int64_t Room() const {
    return limit_ - static_cast<int64_t>(first_.ByteSizeLong());
  }

  [[nodiscard]] bool WantsProgress() const { return !input_ && call_.options().work_progress; }

  [[nodiscard]] absl::StatusOr<bool> IsUnary(bool wants_state) const {
    if (call_.link().shares_memory()) return true;
    const Transport transport = call_.options().transport;
    const int64_t bytes = packer_.PendingBytes();
    if (transport == Transport::kUnary && input_ && bytes > Room()) {
      return FieldError(absl::StatusCode::kResourceExhausted, "tensor",
                        absl::StrFormat("its %d bytes do not fit in a unary message of at most %d",
                                        bytes, limit_));
    }
    if (transport != Transport::kAuto) return transport == Transport::kUnary;
    return !wants_state && !WantsProgress() &&
           bytes <= std::min(kPieceBytes + kFramingBytes, Room()) &&
           ResultIsSmall(reduction_, input_);
  }

  absl::StatusOr<Outcome> Unary() {
    TENFOLD_RETURN_IF_ERROR(packer_.Attach(request(), limit_).status());
    v1::ReduceResponse response;
    TENFOLD_ASSIGN_OR_RETURN(
        const proto::Payloads results,
        call_.Unary({"Reduce", packer_.pinned()}, request(), packer_.payloads(), response));
    return proto::DecodeOutcome(response, &results);
  }

  // The local input's mask, with its shape, if that is better sent beside the data.
  [[nodiscard]] absl::StatusOr<std::optional<TensorView>> MaskToStream() const {
    if (!reduction_.mask || MayWiden(reduction_, *input_)) return std::nullopt;
    TENFOLD_ASSIGN_OR_RETURN(const auto mask, LocalView(*reduction_.mask, {}, "mask"));
    const int64_t most = std::min(kMaxHeaderMaskBytes, Room() - 2 * kFramingBytes);
    if (!mask || Payload::Of(*mask).byte_count() <= most) return std::nullopt;
    TENFOLD_ASSIGN_OR_RETURN(TensorView broadcast, BroadcastMask(*mask, input_->layout.shape));
    return std::optional(std::move(broadcast));
  }

  absl::StatusOr<Outcome> Streamed() {
    std::optional<Payload> data;
    std::optional<Payload> mask;
    if (input_) {
      data = Payload::Of(*input_);
      TENFOLD_ASSIGN_OR_RETURN(const auto streamed_mask, MaskToStream());
      if (streamed_mask) {
        std::tie(data, mask) = Payload::Paired(*input_, *streamed_mask);
        packer_.Withhold(request().mask_operand().tensor());
        request().clear_mask_operand();
        first_.mutable_header()->set_mask_is_streamed(true);
      }
      packer_.Withhold(request().tensor());
      *request().mutable_tensor() = EncodeLayout(*data);
      first_.mutable_header()->set_buffer_bytes(data->byte_count());
    }
    first_.mutable_header()->set_report_progress(WantsProgress());
    TENFOLD_ASSIGN_OR_RETURN(const int64_t first_bytes, packer_.Attach(first_, limit_));
    const Upload<v1::ReduceStreamRequest> upload{
        first_, packer_, first_bytes, data ? &*data : nullptr, mask ? &*mask : nullptr, limit_};
    return ReadPieces(call_, [&](const Replies& replies) {
      return upload.Send(call_, {"ReduceStream", packer_.pinned()}, replies);
    });
  }

  const Call& call_;
  const Reduction& reduction_;
  const int64_t limit_;
  v1::ReduceStreamRequest first_;  // A unary call sends only the request in its header.
  Packer packer_;
  std::optional<TensorView> input_;  // If it is local.
};

absl::Status SendStates(const Call& call, std::span<const std::string> states, int64_t total_bytes,
                        Merging merging, int64_t limit, const Replies& replies) {
  const int64_t step = ElementsPerPiece(1, limit);
  const Loan loan;
  int64_t offset = 0;
  int64_t sent = 0;
  const auto next = [&]() -> absl::StatusOr<proto::Parcel> {
    if (sent > 0) ReportProgress(call, sent, total_bytes);
    if (states.empty()) return proto::Parcel();
    const int64_t size = std::ssize(states[0]);
    const int64_t count = std::min(step, size - offset);
    auto piece = std::make_unique<v1::MergeRequest>();
    piece->set_append(merging == Merging::kAppending);
    piece->set_partial(std::exchange(merging, Merging::kToResult) != Merging::kToResult);
    if (offset == 0) piece->set_state_bytes(size);
    const Payload state = Payload::Of({Layout::RowMajor(DType::kUint8, {size}),
                                       MemorySource(std::as_bytes(std::span(states[0])))});
    TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, loan.Lend(state, offset, count));
    proto::Payloads payloads;
    piece->set_data(payloads.Add(std::move(bytes)));
    sent += count;
    offset += count;
    if (offset == size) {
      states = states.subspan(1);
      offset = 0;
    }
    return proto::Parcel{std::move(piece), std::move(payloads)};
  };
  return call.link().Stream(call, {"Merge"}, {next, std::min(step, total_bytes) + kFramingBytes},
                            replies);
}

}  // namespace

absl::StatusOr<Outcome> Reduce(const Call& call, const Reduction& reduction,
                               const Placement* placement) {
  return WithinMessageLimit(
      call, [&](int64_t limit) { return Reducer(call, reduction, limit).Run(placement); });
}

absl::StatusOr<Outcome> Merge(const Call& call, std::span<const std::string> states,
                              Merging merging) {
  int64_t bytes = 0;
  for (const std::string& state : states) bytes += std::ssize(state);
  return WithinMessageLimit(call, [&](int64_t limit) {
    return ReadPieces(call, [&](const Replies& replies) {
      return SendStates(call, states, bytes, merging, limit, replies);
    });
  });
}

}  // namespace tenfold::client_internal
