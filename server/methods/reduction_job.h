// What a planned reduction costs, and the two ways to run one: at once, or a block at a time.
#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "server/methods/reduction.h"

namespace tenfold::server {

// What its reply and its work cost. The caller adds the working memory.
absl::StatusOr<Cost> ReplyCostOf(const Opener& opener, const Reduction& reduction);
// The whole cost of one whose input goes into States, a block at a time.
absl::StatusOr<Cost> StatesCostOf(const Opener& opener, const Reduction& reduction);

// What it costs to turn the states of `plan` into a result or a saved state, and send that.
absl::StatusOr<Cost> OutcomeCost(const MethodLimits& limits, const Plan& plan, bool partial,
                                 ReplyForm form);

// Roughly what a plan costs, in LaneFor's units, where reading its input costs `reading`.
int64_t WorkOf(const Plan& plan, int64_t reading);

// For an input that is all there. The reply is an Outcome, to go in pieces, or a ReduceResponse.
template <typename Reply>
JobOr<Reply> ReductionJob(const Opener& opener, Reduction planned);

// Refuses a state that is over the result limit. The call holds OutcomeCost, and as much again as
// the states have grown by.
absl::StatusOr<proto::Outcome> SaveState(const MethodLimits& limits, const Partial& partial,
                                         ReplyForm form);

// A planned reduction that takes its input in blocks. The call holds Accumulator::MemoryFor it.
class States {
 public:
  States(CallScope& scope, Reduction planned) : scope_(scope), reduction_(std::move(planned)) {}

  [[nodiscard]] const Reduction& reduction() const { return reduction_; }

  absl::Status Allocate(Lane lane);
  absl::Status Update(const Input& block, const Dims& origin);
  // What Finish needs beyond OutcomeCost.
  [[nodiscard]] int64_t finishing_bytes() const { return partial_ ? grown_bytes_.load() : 0; }
  absl::StatusOr<proto::Outcome> Finish();

 private:
  CallScope& scope_;
  const Reduction reduction_;
  std::atomic<int64_t> grown_bytes_ = 0;
  std::optional<Accumulator> whole_;
  std::optional<Partial> partial_;
};

}  // namespace tenfold::server
