#include "tenfold/core/exec/tasks.h"

#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "tenfold/core/tensor/float_modes.h"
#include "tenfold/core/tensor/storage_meter.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::engine {

void Tasks::ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task,
                    std::optional<absl::FunctionRef<void(int64_t)>> await_input) {
  StorageMeter* const meter = StorageMeter::Current();
  const auto run = [&](int64_t index) {
    const StorageMeter::Scope metering(meter, /*computes=*/true);
    const DefaultFloatEnvironment environment;
    const WaitScope waits(context_.check_stop);
    absl::Status status = CheckStop();
    if (status.ok()) status = task(index);
    if (status.ok()) return true;
    const std::scoped_lock lock(mutex_);
    status_.Update(status);
    failed_ = true;
    return false;
  };
  if (count > 1 && context_.pool != nullptr) {
    return context_.pool->Run({count, context_.threads(), run, await_input});
  }
  for (int64_t index = 0; index < count && !failed_; ++index) {
    if (await_input) (*await_input)(index);
    run(index);
  }
}

absl::Status Tasks::CheckStop() const {
  if (failed_) return status();
  return context_.check_stop ? context_.check_stop() : absl::OkStatus();
}

absl::Status Tasks::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void AwaitTogether(size_t count, absl::FunctionRef<void(size_t)> task) {
  constexpr size_t kMostThreads = 48;
  std::atomic<size_t> next = 0;
  const WaitScope::Check check_stop = WaitScope::Current();
  StorageMeter* const meter = StorageMeter::Current();
  std::once_flag failed;
  std::exception_ptr failure;
  const auto work = [&] {
    const WaitScope scope(check_stop);
    const StorageMeter::Scope metering(meter, /*computes=*/false);
    try {
      for (size_t index = next++; index < count; index = next++) task(index);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  std::vector<std::jthread> threads;
  try {
    while (threads.size() + 1 < std::min(count, kMostThreads) && next < count) {
      threads.emplace_back(work);
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the work.
  }
  work();
  threads.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tenfold::engine
