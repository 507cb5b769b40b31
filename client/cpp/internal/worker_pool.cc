#include "client/cpp/internal/worker_pool.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace tenfold::client_internal {

struct WorkerPool::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;
  size_t idle_threads = 0;
  bool closed = false;

  void Work() {
    while (const std::function<void()> task = Next()) task();
  }

  std::function<void()> Next() {
    std::unique_lock lock(mutex);
    ++idle_threads;
    changed.wait(lock, [&] { return closed || !tasks.empty(); });
    --idle_threads;
    if (tasks.empty()) return nullptr;
    std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    return task;
  }
};

WorkerPool::WorkerPool(int max_threads)
    : max_threads_(max_threads), queue_(std::make_shared<Queue>()) {}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->closed = true;
  }
  queue_->changed.notify_all();
  for (std::thread& thread : threads_) {
    if (thread.get_id() == std::this_thread::get_id()) {
      thread.detach();
    } else {
      thread.join();
    }
  }
}

void WorkerPool::Submit(std::function<void()> task) {
  const std::lock_guard lock(queue_->mutex);
  queue_->tasks.push_back(std::move(task));
  if (queue_->tasks.size() > queue_->idle_threads && threads_.size() < max_threads_) {
    threads_.emplace_back([queue = queue_] { queue->Work(); });
  }
  queue_->changed.notify_one();
}

}  // namespace tenfold::client_internal
