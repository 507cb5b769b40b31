#include "server/methods/piecewise_charge.h"

#include <algorithm>
#include <utility>

#include "tenfold/core/tensor/retry.h"

namespace tenfold::server {

Step PiecewiseCharge::Trying(std::function<absl::Status()> attempt,
                             std::function<absl::StatusOr<Step>()> next) {
  attempt_ = std::move(attempt);
  next_ = std::move(next);
  return Step{0, Lane::kBulk, [this] { return Try(); }};
}

absl::StatusOr<Step> PiecewiseCharge::Try() {
  absl::Status status = attempt_();
  if (status.ok()) {
    ShrinkTo(std::nullopt);
    return next_();
  }
  ShrinkTo(0);
  const Lock lock(mutex_);
  const std::optional<int64_t> needed = std::exchange(refused_, std::nullopt);
  if (!needed || !RetryDelayOf(status)) return status;
  // More pieces are likely to follow the one that was refused.
  held_ = std::max(*needed, std::min(2 * *needed, scope_.caller.limits.max_call_bytes / 2));
  return Step{held_, Lane::kBulk, [this] { return Try(); }};
}

absl::Status PiecewiseCharge::Use(int64_t bytes) {
  const Lock lock(mutex_);
  const int64_t wanted = used_ + bytes;
  if (wanted > held_) {
    if (absl::Status status = scope_.memory.GrowNow(wanted - held_); !status.ok()) {
      refused_ = wanted;
      return status;
    }
    held_ = wanted;
  }
  used_ = wanted;
  return absl::OkStatus();
}

MemoryMeter PiecewiseCharge::meter() {
  if (scope_.resources.limits.in_process) return {};
  return [this](int64_t bytes) { return Use(bytes); };
}

void PiecewiseCharge::ShrinkTo(std::optional<int64_t> bytes) {
  const Lock lock(mutex_);
  used_ = bytes.value_or(used_);
  scope_.memory.Release(std::exchange(held_, used_) - used_);
}

}  // namespace tenfold::server
