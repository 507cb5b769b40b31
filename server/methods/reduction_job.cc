#include "server/methods/reduction_job.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "tenfold/core/reuse/cached_computation.h"

namespace tenfold::server {
namespace {

constexpr int64_t kWorkPerValue = 32;

}  // namespace

int64_t WorkOf(const Plan& plan, int64_t reading) {
  int64_t work = 0;
  for (const OutputPlan& output : plan.outputs) {
    const int64_t values = std::min(SaturatingMultiply(plan.group_count, output.width), kSlowWork);
    work += reading + values * kWorkPerValue;
  }
  return work;
}

absl::StatusOr<Cost> OutcomeCost(const MethodLimits& limits, const Plan& plan, bool partial,
                                 ReplyForm form) {
  TENFOLD_ASSIGN_OR_RETURN(const int64_t result,
                           ReplyBytes(limits, ResultBytes(plan), form, "spec.axes"));
  // A saved state is no larger than a live one, but its string moves as it grows.
  return Cost{.reply_bytes = partial ? SaturatingMultiply(Accumulator::MemoryFor(plan), 2) : result,
              .work = WorkOf(plan, 0)};
}

absl::StatusOr<Cost> ReplyCostOf(const Opener& opener, const Reduction& reduction) {
  CallScope& scope = opener.scope();
  const Plan& plan = reduction.bound.plan;
  const bool partial = reduction.placement.has_value();
  TENFOLD_ASSIGN_OR_RETURN(Cost cost,
                           OutcomeCost(scope.resources.limits, plan, partial, reduction.form));
  if (const std::optional<Tensor>& labels = reduction.finish.labels) {
    const int64_t bytes = SaturatingAdd(ResultBytes(plan), std::ssize(labels->bytes()));
    TENFOLD_ASSIGN_OR_RETURN(cost.reply_bytes,
                             ReplyBytes(scope.resources.limits, bytes, reduction.form, "labels"));
  }
  cost.work = WorkOf(plan, opener.WorkOf(reduction.elements()));
  return cost;
}

absl::StatusOr<Cost> StatesCostOf(const Opener& opener, const Reduction& reduction) {
  const auto& [plan, input] = reduction.bound;
  TENFOLD_ASSIGN_OR_RETURN(Cost cost, ReplyCostOf(opener, reduction));
  cost.working_bytes =
      SaturatingAdd(Accumulator::WorkingBytes(plan, input, opener.scope().ContextFor(cost.lane())),
                    reduction.placement ? Accumulator::MemoryFor(plan) : 0);
  return cost;
}

absl::StatusOr<proto::Outcome> SaveState(const MethodLimits& limits, const Partial& partial,
                                         ReplyForm form) {
  std::string state = partial.Serialize();
  TENFOLD_RETURN_IF_ERROR(ReplyBytes(limits, std::ssize(state), form, "partial").status());
  return proto::Outcome(std::move(state));
}

absl::Status States::Allocate(Lane lane) {
  const auto& [plan, input] = reduction_.bound;
  Context context = scope_.ContextFor(lane, &grown_bytes_);
  if (!reduction_.placement) {
    whole_.emplace(plan, std::move(context));
    return absl::OkStatus();
  }
  TENFOLD_ASSIGN_OR_RETURN(
      partial_, Partial::Create(reduction_.spec, input.values.dtype(), reduction_.shape,
                                *reduction_.placement, std::move(context), RolesOf(input)));
  return absl::OkStatus();
}

absl::Status States::Update(const Input& block, const Dims& origin) {
  return whole_ ? whole_->Update(block, origin) : partial_->Update(block, origin);
}

absl::StatusOr<proto::Outcome> States::Finish() {
  if (!whole_) return SaveState(scope_.resources.limits, *partial_, reduction_.form);
  TENFOLD_ASSIGN_OR_RETURN(Result result, whole_->Finish());
  reduction_.finish.Apply(result);
  return result;
}

template <typename Reply>
JobOr<Reply> ReductionJob(const Opener& opener, Reduction planned) {
  CallScope& scope = opener.scope();
  const auto reply = [form = planned.form](
                         absl::StatusOr<proto::Outcome> outcome,
                         [[maybe_unused]] proto::Payloads& payloads) -> absl::StatusOr<Reply> {
    TENFOLD_RETURN_IF_ERROR(outcome.status());
    if constexpr (std::is_same_v<Reply, proto::Outcome>) {
      return outcome;
    } else {
      return Encode(*std::move(outcome), form, payloads);
    }
  };
  if (!planned.placement) {
    TENFOLD_ASSIGN_OR_RETURN(Cost cost, ReplyCostOf(opener, planned));
    Context context = scope.ContextFor(cost.lane());
    // For a file, the plan that is charged for is kept to be run. Any other depends on the request
    // alone, and is smaller to make again than to keep. In process, nobody is counting.
    std::shared_ptr<reuse::CachedComputation> computation;
    if (opener.names_a_file()) {
      computation = std::make_shared<reuse::CachedComputation>(std::vector{planned.bound}, context);
      cost.working_bytes = computation->working_bytes();
    } else if (!scope.resources.limits.in_process) {
      cost.working_bytes = Computation(std::vector{planned.bound}, context).working_bytes();
    }
    return Job<Reply>{cost, [=, context = std::move(context), bound = std::move(planned.bound),
                             finish = std::move(planned.finish)](proto::Payloads& payloads) {
                        absl::StatusOr<Result> result =
                            computation != nullptr ? std::move(std::move(*computation).Run()[0])
                                                   : Reduce(bound.plan, bound.input, context);
                        if (result.ok()) finish.Apply(*result);
                        return reply(std::move(result), payloads);
                      }};
  }
  TENFOLD_ASSIGN_OR_RETURN(const Cost cost, StatesCostOf(opener, planned));
  const auto states = std::make_shared<States>(scope, std::move(planned));
  return Job<Reply>{cost,
                    [=](proto::Payloads& payloads) { return reply(states->Finish(), payloads); },
                    [=]() -> absl::StatusOr<int64_t> {
                      const Reduction& reduction = states->reduction();
                      TENFOLD_RETURN_IF_ERROR(states->Allocate(cost.lane()));
                      TENFOLD_RETURN_IF_ERROR(reuse::ExpectReads(reduction.bound.input));
                      TENFOLD_RETURN_IF_ERROR(
                          states->Update(reduction.bound.input, Dims(reduction.shape.size(), 0)));
                      return states->finishing_bytes();
                    }};
}

template JobOr<proto::Outcome> ReductionJob(const Opener&, Reduction);
template JobOr<v1::ReduceResponse> ReductionJob(const Opener&, Reduction);

JobOr<v1::ReduceResponse> MakeJob(Opener& opener, const v1::ReduceRequest& request) {
  TENFOLD_ASSIGN_OR_RETURN(Reduction planned,
                           PlanReduction(opener, request, UnaryReplyForm(request)));
  return ReductionJob<v1::ReduceResponse>(opener, std::move(planned));
}

}  // namespace tenfold::server
