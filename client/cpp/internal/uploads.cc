// The operations that can stream: Reduce, Merge and Put.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/cpp/internal/encode.h"
#include "client/cpp/internal/operations.h"
#include "tenfold/core/plan/plan.h"

namespace tenfold::client_internal {
namespace {

using proto::kPieceBytes;
using proto::Outcome;

// A mask up to this size rides in the header, where it is sent once however it is broadcast.
constexpr int64_t kMaxHeaderMaskBytes = int64_t{2} << 20;

int64_t ElementsPerPiece(int64_t element_bytes, int64_t limit) {
  return std::max<int64_t>(1, std::min(kPieceBytes, limit - kFramingBytes) / element_bytes);
}

void ReportProgress(const Call& call, int64_t sent, int64_t total) {
  if (call.options().progress) call.options().progress(sent, total);
}

// Sends `header`, then the data in pieces with the matching pieces of a mask. Either may be null.
template <typename Request>
absl::Status Upload(const Call& call, const Method& method, const grpc::ByteBuffer& header,
                    const Payload* data, const Payload* mask, int64_t limit, MessageSink receive) {
  const int64_t count = data != nullptr ? data->element_count() : 0;
  const int64_t element_bytes =
      (data != nullptr ? SizeOf(data->layout().dtype) : 1) + (mask != nullptr ? 1 : 0);
  const int64_t step = ElementsPerPiece(element_bytes, limit);
  const Loan loan;
  bool header_sent = false;
  int64_t sent = 0;
  const auto next = [&]() -> absl::StatusOr<grpc::ByteBuffer> {
    if (!std::exchange(header_sent, true)) return header;
    if (sent > 0) ReportProgress(call, sent * element_bytes, count * element_bytes);
    if (sent == count) return grpc::ByteBuffer();

    const int64_t first = std::exchange(sent, std::min(sent + step, count));
    Request piece;
    proto::Payloads payloads;
    TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, loan.Lend(*data, first, sent - first));
    piece.set_data(payloads.Add(std::move(bytes)));
    if constexpr (std::is_same_v<Request, v1::ReduceStreamRequest>) {
      if (mask != nullptr) {
        TENFOLD_ASSIGN_OR_RETURN(bytes, loan.Lend(*mask, first, sent - first));
        piece.set_mask_data(payloads.Add(std::move(bytes)));
      }
    }
    return proto::JoinMessage(piece, payloads);
  };
  const int64_t piece_bytes = std::min(step, count) * element_bytes + kFramingBytes;
  return call.Stream(method, std::max<int64_t>(header.Length(), piece_bytes), next, receive);
}

// Retries `exchange`, a stream, and puts its reply together.
absl::StatusOr<Outcome> ReadPieces(const Call& call,
                                   absl::FunctionRef<absl::Status(MessageSink)> exchange) {
  proto::PieceReader reader;
  TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
    reader = {};
    return exchange(
        [&](const grpc::ByteBuffer& message) { return reader.Add(proto::FromBuffer(message)); });
  }));
  return std::move(reader).Finish();
}

// A reduction that has passed the checks that need no server.
class Reducer {
 public:
  static absl::StatusOr<Reducer> Create(const Reduction& reduction, const Placement* placement) {
    Reducer self;
    TENFOLD_ASSIGN_OR_RETURN(self.input_, LocalView(reduction.source, reduction.views, "tensor"));
    TENFOLD_ASSIGN_OR_RETURN(self.mask_, MaskOf(reduction, self.input_));
    if (self.input_) self.data_payload_ = Payload::Of(*self.input_);
    if (self.mask_) self.mask_payload_ = Payload::Of(*self.mask_);

    ReduceSpec spec = reduction.spec;
    if (self.mask_ && !spec.missing) spec.missing.emplace();
    if (placement != nullptr) {
      *self.request_.mutable_partial() = proto::EncodePlacement(*placement);
    } else if (self.input_) {
      const Layout& layout = self.input_->layout;
      TENFOLD_ASSIGN_OR_RETURN(const Plan plan, MakePlan(spec, layout.dtype, layout.shape));
      self.result_is_small_ = ResultBytes(plan) <= kPieceBytes;
    } else {
      self.result_is_small_ = !spec.axes && spec.batch_rank == 0;
    }
    *self.request_.mutable_spec() = proto::EncodeSpec(spec);
    EncodeSource(self.data_payload_, reduction.source, reduction.views, self.request_);
    if (self.mask_) *self.request_.mutable_mask() = EncodeLayout(*self.mask_payload_);
    return self;
  }

  [[nodiscard]] absl::StatusOr<Outcome> Send(const Call& call, int64_t limit) const {
    const int64_t room = limit - static_cast<int64_t>(request_.ByteSizeLong()) - kFramingBytes;
    const int64_t data_bytes = data_payload_ ? data_payload_->byte_count() : 0;
    const int64_t mask_bytes = mask_payload_ ? mask_payload_->byte_count() : 0;
    if (mask_ && !input_ && mask_bytes > room) return MaskTooLarge(*mask_payload_, limit);

    const Transport transport = call.options().transport;
    if (transport == Transport::kUnary && data_bytes > room - mask_bytes) {
      return FieldError(absl::StatusCode::kResourceExhausted, "tensor",
                        absl::StrFormat("its %d bytes do not fit in a unary message of at most %d",
                                        data_bytes, limit));
    }
    const bool small = result_is_small_ && data_bytes <= std::min(kPieceBytes, room) - mask_bytes;
    if (transport == Transport::kUnary || (transport == Transport::kAuto && small))
      return Unary(call);
    return Streamed(call, limit,
                    input_ && mask_ && mask_bytes > std::min(kMaxHeaderMaskBytes, room));
  }

 private:
  [[nodiscard]] absl::StatusOr<Outcome> Unary(const Call& call) const {
    const Loan loan;
    proto::Payloads payloads;
    v1::ReduceRequest request = request_;
    if (input_) {
      TENFOLD_RETURN_IF_ERROR(Attach(*data_payload_, loan, *request.mutable_tensor(), payloads));
    }
    if (mask_)
      TENFOLD_RETURN_IF_ERROR(Attach(*mask_payload_, loan, *request.mutable_mask(), payloads));
    TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer message, proto::JoinMessage(request, payloads));
    TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer reply,
                             call.Unary(Method::Named("Reduce", request.has_handle()), message));
    v1::ReduceResponse response;
    TENFOLD_ASSIGN_OR_RETURN(const proto::Payloads results, proto::SplitMessage(reply, response));
    return proto::DecodeOutcome(response, &results);
  }

  [[nodiscard]] absl::StatusOr<Outcome> Streamed(const Call& call, int64_t limit,
                                                 bool stream_mask) const {
    std::optional<Payload> data = data_payload_;
    std::optional<Payload> mask;
    const Loan loan;
    proto::Payloads payloads;
    v1::ReduceStreamRequest first;
    v1::ReduceStreamRequest::Header& header = *first.mutable_header();
    v1::ReduceRequest& request = *header.mutable_request() = request_;
    if (stream_mask) {
      std::tie(data, mask) = Payload::Paired(*input_, *mask_);
      *request.mutable_tensor() = EncodeLayout(*data);
      request.clear_mask();
      header.set_mask_is_streamed(true);
    } else if (mask_) {
      TENFOLD_RETURN_IF_ERROR(Attach(*mask_payload_, loan, *request.mutable_mask(), payloads));
    }
    if (data) header.set_buffer_bytes(data->byte_count());
    TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer message, proto::JoinMessage(first, payloads));
    return ReadPieces(call, [&](MessageSink receive) {
      return Upload<v1::ReduceStreamRequest>(
          call, Method::Named("ReduceStream", request.has_handle()), message,
          data ? &*data : nullptr, mask ? &*mask : nullptr, limit, receive);
    });
  }

  std::optional<TensorView> input_;
  std::optional<TensorView> mask_;
  std::optional<Payload> data_payload_;
  std::optional<Payload> mask_payload_;
  v1::ReduceRequest request_;  // Without any data.
  bool result_is_small_ = false;
};

absl::Status SendStates(const Call& call, std::span<const std::string> states, int64_t total_bytes,
                        bool partial, int64_t limit, MessageSink receive) {
  const int64_t step = ElementsPerPiece(1, limit);
  const Loan loan;
  int64_t offset = 0;
  int64_t sent = 0;
  const auto next = [&]() -> absl::StatusOr<grpc::ByteBuffer> {
    if (sent > 0) ReportProgress(call, sent, total_bytes);
    if (states.empty()) return grpc::ByteBuffer();
    const int64_t size = std::ssize(states[0]);
    const int64_t count = std::min(step, size - offset);
    v1::MergeRequest piece;
    piece.set_partial(std::exchange(partial, false));
    if (offset == 0) piece.set_state_bytes(size);
    const Payload state = Payload::Of({Layout::RowMajor(DType::kUint8, {size}),
                                       MemorySource(std::as_bytes(std::span(states[0])))});
    TENFOLD_ASSIGN_OR_RETURN(SharedBytes bytes, loan.Lend(state, offset, count));
    proto::Payloads payloads;
    piece.set_data(payloads.Add(std::move(bytes)));
    sent += count;
    offset += count;
    if (offset == size) {
      states = states.subspan(1);
      offset = 0;
    }
    return proto::JoinMessage(piece, payloads);
  };
  return call.Stream(Method::Named("Merge"), std::min(step, total_bytes) + kFramingBytes, next,
                     receive);
}

}  // namespace

absl::StatusOr<Outcome> Reduce(const Call& call, const Reduction& reduction,
                               const Placement* placement) {
  TENFOLD_ASSIGN_OR_RETURN(const Reducer reducer, Reducer::Create(reduction, placement));
  return WithinMessageLimit(call, [&](int64_t limit) { return reducer.Send(call, limit); });
}

absl::StatusOr<Outcome> Merge(const Call& call, std::span<const std::string> states, bool partial) {
  int64_t bytes = 0;
  for (const std::string& state : states) bytes += std::ssize(state);
  return WithinMessageLimit(call, [&](int64_t limit) {
    return ReadPieces(call, [&](MessageSink receive) {
      return SendStates(call, states, bytes, partial, limit, receive);
    });
  });
}

absl::StatusOr<Handle> Put(const Call& call, const TensorView& tensor) {
  TENFOLD_ASSIGN_OR_RETURN(const std::optional<TensorView> checked,
                           LocalView(tensor, {}, "tensor"));
  const Payload data = Payload::Of(*checked);
  v1::PutRequest first;
  *first.mutable_header()->mutable_tensor() = EncodeLayout(data);
  first.mutable_header()->set_buffer_bytes(data.byte_count());
  return WithinMessageLimit(call, [&](int64_t limit) -> absl::StatusOr<Handle> {
    v1::PutResponse response;
    TENFOLD_RETURN_IF_ERROR(call.Retrying([&] {
      return Upload<v1::PutRequest>(call, Method::Named("Put", /*pinned=*/true),
                                    proto::Serialize(first), &data, nullptr, limit,
                                    [&](const grpc::ByteBuffer& reply) {
                                      return proto::SplitMessage(reply, response).status();
                                    });
    }));
    return Handle{response.handle()};
  });
}

}  // namespace tenfold::client_internal
