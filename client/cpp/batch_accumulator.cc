#include "tenfold/client/batch_accumulator.h"

#include <array>
#include <utility>

namespace tenfold {

BatchAccumulator::BatchAccumulator(Client client, ReduceSpec spec, std::string state)
    : client_(std::move(client)), spec_(std::move(spec)), state_(std::move(state)) {
  if (!spec_.missing) spec_.missing.emplace();
}

absl::Status BatchAccumulator::Update(Source batch, const CallOptions& options) {
  return Update(Reduction{std::move(batch)}, options);
}

absl::Status BatchAccumulator::Update(Reduction batch, const CallOptions& options) {
  batch.spec = spec_;
  TENFOLD_ASSIGN_OR_RETURN(std::string state, client_.ReducePartial(batch, {}, options));
  return Append(std::move(state), options);
}

absl::Status BatchAccumulator::Merge(const BatchAccumulator& other, const CallOptions& options) {
  return other.state_.empty() ? absl::OkStatus() : Append(other.state_, options);
}

absl::StatusOr<Result> BatchAccumulator::Finish(const CallOptions& options) const {
  if (state_.empty()) return absl::FailedPreconditionError("the accumulator has had no batch");
  return client_.Merge({&state_, 1}, options);
}

absl::Status BatchAccumulator::Append(std::string state, const CallOptions& options) {
  if (!state_.empty()) {
    const std::array states = {state_, std::move(state)};
    TENFOLD_ASSIGN_OR_RETURN(state, client_.AppendPartial(states, options));
  }
  state_ = std::move(state);
  return absl::OkStatus();
}

}  // namespace tenfold
