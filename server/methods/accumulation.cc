#include "server/methods/accumulation.h"

#include <atomic>
#include <memory>

#include "tenfold/core/engine/partial.h"

namespace tenfold::server {

absl::StatusOr<Accumulation> Accumulate(CallScope& scope, const Reduction& reduction,
                                        const Layout& layout, const Plan& plan, Lane lane,
                                        ReplyForm form) {
  const Lane last_lane = LaneFor(WorkOf(plan, 0));
  if (!reduction.placement) {
    const auto states = std::make_shared<Accumulator>(plan, scope.ContextFor(lane));
    const auto finish = [states] { return states->Finish(); };
    return Accumulation{std::bind_front(&Accumulator::Update, states),
                        [=, &scope] { return Replying(scope, 0, last_lane, form, finish); }};
  }
  const auto grown = std::make_shared<std::atomic<int64_t>>(0);
  TENFOLD_ASSIGN_OR_RETURN(
      Partial created, Partial::Create(reduction.spec, layout.dtype, layout.shape,
                                       *reduction.placement, scope.ContextFor(lane, grown.get())));
  const auto partial = std::make_shared<Partial>(std::move(created));
  const auto save = [partial] { return partial->Serialize(); };
  return Accumulation{std::bind_front(&Partial::Update, partial),
                      [=, &scope] { return Replying(scope, *grown, last_lane, form, save); }};
}

}  // namespace tenfold::server
