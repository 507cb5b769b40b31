// Jvp and Vjp.
#include <utility>

#include "server/methods/jobs.h"
#include "server/methods/pairing.h"
#include "server/methods/reduction_job.h"
#include "tenfold/core/engine/derivative.h"
#include "tenfold/proto/spec.h"
#include "tenfold/proto/tensor.h"

namespace tenfold::server {
namespace {

// A derivative passes over its input more than once, and does more with each element.
constexpr int64_t kWorkFactor = 8;

struct Derivative {
  Reduction primal;
  Array seed;  // The tangent or cotangent.
  Ties ties;
  Cost cost;
  Context context;
};

// A tangent has the input's axes, and a cotangent the result's, with or without keepdims.
Axes AxesOfSeed(const Reduction& primal, const Array& seed, bool forward) {
  if (forward) return primal.axes;
  Axes axes;
  if (primal.bound.input.labels) return axes;
  for (size_t axis = 0; axis < primal.axes.size(); ++axis) {
    if (!primal.bound.plan.reduced[axis]) {
      axes.push_back(primal.axes[axis]);
    } else if (seed.shape().size() == primal.axes.size()) {
      axes.push_back({1, primal.axes[axis].name});
    }
  }
  return axes;
}

absl::StatusOr<Derivative> PlanDerivative(Opener& opener, const v1::ReduceRequest& request,
                                          const v1::Operand& seed, int ties, bool forward) {
  if (request.has_partial()) return InvalidField("partial", "a derivative has no partial state");
  CallScope& scope = opener.scope();
  Derivative out;
  TENFOLD_ASSIGN_OR_RETURN(out.ties, proto::DecodeTies(ties, "ties"));
  TENFOLD_ASSIGN_OR_RETURN(out.primal, PlanReduction(opener, request, UnaryReplyForm(request)));
  if (out.primal.is_widened && !request.has_second()) {
    return InvalidField("weights",
                        "they have axes that the input lacks, and a derivative is for the input's "
                        "own elements; broadcast the input first");
  }
  TENFOLD_ASSIGN_OR_RETURN(const OpenedArray opened,
                           opener.Open(seed, forward ? "tangent." : "cotangent."));
  Axes axes = AxesOfSeed(out.primal, opened.array, forward);
  TENFOLD_ASSIGN_OR_RETURN(out.seed, PairWith(axes, opened, forward ? "tangent" : "cotangent"));

  const auto& [plan, input] = out.primal.bound;
  const int64_t elements = ElementCount(plan.shape);
  const int64_t result_bytes =
      forward ? ResultBytes(plan) : SaturatingMultiply(elements, SizeOf(plan.dtype));
  TENFOLD_ASSIGN_OR_RETURN(out.cost.reply_bytes,
                           ReplyBytes(scope.resources.limits, result_bytes, out.primal.form,
                                      forward ? "spec.axes" : "tensor.shape"));
  out.cost.work = WorkOf(plan, opener.WorkOf(elements)) * kWorkFactor;
  out.context = scope.ContextFor(out.cost.lane());
  const int64_t all =
      (forward ? JvpBytes : VjpBytes)(plan, input, out.seed, out.context.threads(), out.context);
  out.cost.working_bytes = all - result_bytes;
  return out;
}

}  // namespace

JobOr<v1::JvpResponse> MakeJob(Opener& opener, const v1::JvpRequest& request) {
  TENFOLD_ASSIGN_OR_RETURN(
      Derivative planned,
      PlanDerivative(opener, request.request(), request.tangent(), request.ties(), true));
  return Job<v1::JvpResponse>{
      planned.cost,
      [d = std::move(planned)](proto::Payloads& payloads) -> absl::StatusOr<v1::JvpResponse> {
        const auto& [plan, input] = d.primal.bound;
        TENFOLD_ASSIGN_OR_RETURN(Result result, Jvp(plan, input, d.seed, d.ties, d.context));
        v1::JvpResponse reply;
        *reply.mutable_tangent() = Encode(std::move(result), d.primal.form, payloads);
        return reply;
      }};
}

JobOr<v1::VjpResponse> MakeJob(Opener& opener, const v1::VjpRequest& request) {
  TENFOLD_ASSIGN_OR_RETURN(
      Derivative planned,
      PlanDerivative(opener, request.request(), request.cotangent(), request.ties(), false));
  return Job<v1::VjpResponse>{
      planned.cost,
      [d = std::move(planned)](proto::Payloads& payloads) -> absl::StatusOr<v1::VjpResponse> {
        const auto& [plan, input] = d.primal.bound;
        TENFOLD_ASSIGN_OR_RETURN(const Tensor result, Vjp(plan, input, d.seed, d.ties, d.context));
        v1::VjpResponse reply;
        *reply.mutable_cotangent() = d.primal.form == ReplyForm::kTypedLists
                                         ? proto::EncodeTypedTensor(result)
                                         : *proto::EncodeTensor(result.view(), &payloads);
        return reply;
      }};
}

}  // namespace tenfold::server
