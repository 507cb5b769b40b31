#include "server/methods/handler.h"

namespace tenfold::server {

Context CallScope::ContextFor(Lane lane, std::atomic<int64_t>* reserved) {
  const auto reserve = [this, reserved](int64_t bytes) {
    if (absl::Status status = memory.GrowNow(bytes); !status.ok()) {
      const std::lock_guard lock(refusal_mutex_);
      refusal_ = std::move(status);
      return false;
    }
    if (reserved != nullptr) *reserved += bytes;
    return true;
  };
  return {lane == Lane::kBulk ? &resources.pool : nullptr, check_stop, reserve};
}

int CallScope::ThreadsFor(Lane lane) const {
  return lane == Lane::kBulk ? resources.pool.threads() : 1;
}

absl::StatusOr<Step> CallScope::Run(const Step& step) {
  TENFOLD_RETURN_IF_ERROR(check_stop());
  absl::StatusOr<Step> next = step.run();
  if (absl::IsResourceExhausted(next.status()) && !refusal_.ok()) return refusal_;
  return next;
}

}  // namespace tenfold::server
