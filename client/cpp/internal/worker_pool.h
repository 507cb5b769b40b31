// Threads for asynchronous calls, started as they are needed. Thread-safe. Destruction waits for
// every task, and may happen within one.
#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace tenfold::client_internal {

class WorkerPool {
 public:
  explicit WorkerPool(int max_threads);
  ~WorkerPool();

  void Submit(std::function<void()> task);

 private:
  struct Queue;

  const size_t max_threads_;
  // Shared with the threads: the one that destroys the pool outlives it.
  const std::shared_ptr<Queue> queue_;
  std::vector<std::thread> threads_;  // Guarded by the queue's mutex.
};

}  // namespace tenfold::client_internal
