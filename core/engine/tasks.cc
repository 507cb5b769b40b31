#include "tenfold/core/engine/tasks.h"

#include "tenfold/core/tensor/float_modes.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::engine {

void Tasks::ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) {
  const auto run = [&](int64_t index) {
    const DefaultFloatEnvironment environment;
    const WaitScope waits(context_.check_stop);
    absl::Status status = CheckStop();
    if (status.ok()) status = task(index);
    if (status.ok()) return;
    const std::scoped_lock lock(mutex_);
    status_.Update(status);
    failed_ = true;
  };
  if (count > 1 && context_.pool != nullptr) return context_.pool->ForEach(count, run);
  for (int64_t index = 0; index < count && !failed_; ++index) run(index);
}

absl::Status Tasks::CheckStop() const {
  if (failed_) return status();
  return context_.check_stop ? context_.check_stop() : absl::OkStatus();
}

absl::Status Tasks::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

}  // namespace tenfold::engine
