// Jvp and Vjp. They are unary, so tensors that do not fit in the message are stored first.
#include "client/cpp/internal/encode.h"
#include "client/cpp/internal/operations.h"

namespace tenfold::client_internal {
namespace {

// Tensors stored for one call.
class Temporaries {
 public:
  explicit Temporaries(const Call& call) : call_(call) {}
  Temporaries(const Temporaries&) = delete;
  Temporaries& operator=(const Temporaries&) = delete;

  // The call's own deadline may be why it is ending. What cannot be deleted expires.
  ~Temporaries() {
    const CallOptions brief{.timeout = std::chrono::seconds(2)};
    const Call cleanup(call_.connection(), brief);
    for (const Handle& handle : handles_) Delete(cleanup, handle).IgnoreError();
  }

  absl::StatusOr<std::string> Store(const TensorView& tensor) {
    TENFOLD_ASSIGN_OR_RETURN(Handle handle, Put(call_, tensor));
    return handles_.emplace_back(std::move(handle)).id;
  }

 private:
  const Call& call_;
  std::vector<Handle> handles_;
};

std::optional<Payload> PayloadOf(const std::optional<TensorView>& tensor) {
  return tensor ? std::optional(Payload::Of(*tensor)) : std::nullopt;
}

v1::Operand& OperandOf(v1::JvpRequest& request) { return *request.mutable_tangent(); }
v1::Operand& OperandOf(v1::VjpRequest& request) { return *request.mutable_cotangent(); }

template <typename Request>
absl::StatusOr<grpc::ByteBuffer> Differentiate(const Call& call, const char* method,
                                               const Reduction& reduction, const Operand& operand,
                                               const char* operand_field, Ties ties,
                                               int64_t limit) {
  TENFOLD_ASSIGN_OR_RETURN(const auto input,
                           LocalView(reduction.source, reduction.views, "tensor"));
  TENFOLD_ASSIGN_OR_RETURN(const auto other,
                           LocalView(operand.source, operand.views, operand_field));
  TENFOLD_ASSIGN_OR_RETURN(const auto mask, MaskOf(reduction, input));
  const std::optional<Payload> input_payload = PayloadOf(input);
  const std::optional<Payload> other_payload = PayloadOf(other);
  const std::optional<Payload> mask_payload = PayloadOf(mask);

  Request request;
  v1::ReduceRequest& reduce = *request.mutable_request();
  request.set_ties(proto::EncodeTies(ties));
  *reduce.mutable_spec() = proto::EncodeSpec(reduction.spec);
  EncodeSource(input_payload, reduction.source, reduction.views, reduce);
  EncodeSource(other_payload, operand.source, operand.views, OperandOf(request));
  if (mask) *reduce.mutable_mask() = EncodeLayout(*mask_payload);

  Temporaries temporaries(call);
  const Loan loan;
  proto::Payloads payloads;
  // The framing may include a handle for each tensor.
  int64_t room = limit - static_cast<int64_t>(request.ByteSizeLong()) - 4 * kFramingBytes;
  if (mask) {
    if (mask_payload->byte_count() > room) return MaskTooLarge(*mask_payload, limit);
    room -= mask_payload->byte_count();
    TENFOLD_RETURN_IF_ERROR(Attach(*mask_payload, loan, *reduce.mutable_mask(), payloads));
  }
  const auto place = [&](const TensorView& tensor, const Payload& payload, auto& message) {
    if (payload.byte_count() <= room) {
      room -= payload.byte_count();
      return Attach(payload, loan, *message.mutable_tensor(), payloads);
    }
    const absl::StatusOr<std::string> handle = temporaries.Store(tensor);
    if (handle.ok()) message.set_handle(*handle);
    return handle.status();
  };
  if (input) TENFOLD_RETURN_IF_ERROR(place(*input, *input_payload, reduce));
  if (other) TENFOLD_RETURN_IF_ERROR(place(*other, *other_payload, OperandOf(request)));

  TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer message, proto::JoinMessage(request, payloads));
  return call.Unary(Method::Named(method, reduce.has_handle() || OperandOf(request).has_handle()),
                    message);
}

}  // namespace

absl::StatusOr<proto::Outcome> Jvp(const Call& call, const Reduction& reduction,
                                   const Operand& tangent, Ties ties) {
  const auto send = [&](int64_t limit) {
    return Differentiate<v1::JvpRequest>(call, "Jvp", reduction, tangent, "tangent", ties, limit);
  };
  TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer reply, WithinMessageLimit(call, send));
  v1::JvpResponse response;
  TENFOLD_ASSIGN_OR_RETURN(const proto::Payloads payloads, proto::SplitMessage(reply, response));
  return proto::DecodeOutcome(response.tangent(), &payloads);
}

absl::StatusOr<Tensor> Vjp(const Call& call, const Reduction& reduction, const Operand& cotangent,
                           Ties ties) {
  const auto send = [&](int64_t limit) {
    return Differentiate<v1::VjpRequest>(call, "Vjp", reduction, cotangent, "cotangent", ties,
                                         limit);
  };
  TENFOLD_ASSIGN_OR_RETURN(const grpc::ByteBuffer reply, WithinMessageLimit(call, send));
  v1::VjpResponse response;
  TENFOLD_ASSIGN_OR_RETURN(const proto::Payloads payloads, proto::SplitMessage(reply, response));
  return proto::DecodeOwnedTensor(response.cotangent(), &payloads, "cotangent");
}

}  // namespace tenfold::client_internal
