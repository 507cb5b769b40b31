// Runs one call's tasks, and stops them all at the first error. Thread-safe.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "tenfold/core/exec/context.h"

namespace tenfold::engine {

class Tasks {
 public:
  explicit Tasks(const Context& context) : context_(context) {}

  // Runs task(0) to task(count - 1) under the default floating-point modes. A single task runs on
  // the calling thread, and may have the pool to itself. `await_input` is as in ThreadPool::Loop.
  void ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task,
               std::optional<absl::FunctionRef<void(int64_t)>> await_input = std::nullopt);

  // An error if the work is to stop.
  [[nodiscard]] absl::Status CheckStop() const;

  // The first error of any task.
  [[nodiscard]] absl::Status status() const;

 private:
  const Context& context_;
  std::atomic<bool> failed_ = false;
  mutable std::mutex mutex_;
  absl::Status status_;
};

// Runs tasks that mostly wait for a network side by side, on threads that are not the pool's, so
// that they share their round trips. They see the caller's WaitScope and StorageMeter. It throws
// what the first task threw.
void AwaitTogether(size_t count, absl::FunctionRef<void(size_t)> task);

}  // namespace tenfold::engine
