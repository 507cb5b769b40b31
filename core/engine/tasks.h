// Runs one reduction's tasks, and stops them all at the first error. Thread-safe.
#pragma once

#include <atomic>
#include <mutex>

#include "tenfold/core/engine/context.h"

namespace tenfold::engine {

class Tasks {
 public:
  explicit Tasks(const Context& context) : context_(context) {}

  // Runs task(0) to task(count - 1) under the default floating-point modes. A single task runs on
  // the calling thread. Tasks may call this too.
  void ForEach(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task);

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

}  // namespace tenfold::engine
