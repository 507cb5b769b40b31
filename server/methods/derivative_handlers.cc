// Jvp and Vjp.
#include <algorithm>
#include <type_traits>
#include <utility>

#include "server/methods/handlers.h"
#include "server/methods/request.h"
#include "server/methods/typed_handler.h"
#include "tenfold/core/engine/derivative.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// A derivative passes over its input more than once, and does more with each element.
constexpr int64_t kWorkFactor = 8;

template <typename Request>
class DerivativeHandler final : public TypedHandler<Request> {
 public:
  using TypedHandler<Request>::TypedHandler;

 private:
  using TypedHandler<Request>::scope_;
  static constexpr bool kForward = std::is_same_v<Request, v1::JvpRequest>;

  absl::StatusOr<Step> Handle(const Request& request, const proto::Payloads& payloads) override {
    Resources& resources = scope_.resources;
    TENFOLD_ASSIGN_OR_RETURN(primal_, DecodeOperand(resources, request.request(), payloads, ""));
    TENFOLD_ASSIGN_OR_RETURN(reduction_, DecodeReduction(request.request(), payloads));
    if (reduction_.placement) return InvalidField("partial", "a derivative has no partial state");
    if constexpr (kForward) {
      TENFOLD_ASSIGN_OR_RETURN(seed_,
                               DecodeOperand(resources, request.tangent(), payloads, "tangent."));
    } else {
      TENFOLD_ASSIGN_OR_RETURN(
          seed_, DecodeOperand(resources, request.cotangent(), payloads, "cotangent."));
    }
    TENFOLD_ASSIGN_OR_RETURN(ties_, proto::DecodeTies(request.ties(), "ties"));
    form_ = UnaryReplyForm(request.request());
    return Opening(reads_files(), [this] { return Prepare(); });
  }

  [[nodiscard]] bool reads_files() const { return primal_.is_file() || seed_.is_file(); }

  absl::StatusOr<Step> Prepare() {
    TENFOLD_ASSIGN_OR_RETURN(input_.values, Open(scope_.resources, primal_));
    TENFOLD_ASSIGN_OR_RETURN(seed_values_, Open(scope_.resources, seed_));
    const Layout& layout = input_.values.tensor()->layout;
    TENFOLD_ASSIGN_OR_RETURN(plan_, PlanReduction(scope_, reduction_, layout));
    input_.mask = reduction_.mask;

    const int64_t result_bytes =
        kForward ? ResultBytes(plan_)
                 : SaturatingMultiply(ElementCount(layout.shape), SizeOf(layout.dtype));
    TENFOLD_ASSIGN_OR_RETURN(const int64_t overhead,
                             ReplyOverhead(scope_.resources.limits, result_bytes, form_,
                                           kForward ? "spec.axes" : "tensor.shape"));
    const Lane lane = primal_.is_slow() || seed_.is_slow()
                          ? Lane::kBulk
                          : LaneFor(WorkOf(plan_, ElementCount(layout.shape)) * kWorkFactor);
    const int64_t working =
        (kForward ? JvpBytes : VjpBytes)(plan_, input_, seed_values_, scope_.ThreadsFor(lane), {});
    return Step{SaturatingAdd(working, overhead), lane, [this, lane] { return Compute(lane); }};
  }

  absl::StatusOr<Step> Compute(Lane lane) {
    const Context context = scope_.ContextFor(lane);
    const bool typed = form_ == ReplyForm::kTypedLists;
    proto::Payloads payloads;
    std::conditional_t<kForward, v1::JvpResponse, v1::VjpResponse> reply;
    if constexpr (kForward) {
      TENFOLD_ASSIGN_OR_RETURN(Result result, Jvp(plan_, input_, seed_values_, ties_, context));
      *reply.mutable_tangent() = typed ? proto::EncodeTypedResult(result)
                                       : proto::EncodeOutcome(std::move(result), &payloads);
    } else {
      TENFOLD_ASSIGN_OR_RETURN(const Tensor result,
                               Vjp(plan_, input_, seed_values_, ties_, context));
      *reply.mutable_cotangent() =
          typed ? proto::EncodeTypedTensor(result) : *proto::EncodeTensor(result.view(), &payloads);
    }
    return this->Reply(std::move(reply), std::move(payloads));
  }

  Operand primal_;
  Operand seed_;  // The tangent or cotangent.
  Reduction reduction_;
  Ties ties_ = Ties::kShare;
  ReplyForm form_ = ReplyForm::kBytes;
  Input input_;
  TensorView seed_values_;
  Plan plan_;
};

}  // namespace

std::unique_ptr<Handler> MakeJvpHandler(CallScope& scope) {
  return std::make_unique<DerivativeHandler<v1::JvpRequest>>(scope);
}

std::unique_ptr<Handler> MakeVjpHandler(CallScope& scope) {
  return std::make_unique<DerivativeHandler<v1::VjpRequest>>(scope);
}

}  // namespace tenfold::server
