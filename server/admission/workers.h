// The server's own threads: those that run steps, and those that wake at intervals.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <thread>

#include "server/admission/options.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::server {

// Runs tasks in order of arrival, `threads` at a time. Thread-safe. Destruction runs those that
// are left.
class Workers {
 public:
  // The kernel lets other threads go before those with a higher `niceness`.
  Workers(int threads, int niceness, int max_paused = 0);
  ~Workers();

  void Post(std::function<void()> task);

  // A long task calls this often. Once it has had its turn, and if others are waiting, it goes to
  // the back of the queue and blocks until it reaches the front. Other threads return at once.
  void GiveWay();

 private:
  struct Waiting {
    std::function<void()> task;
    bool* resumed = nullptr;  // In place of a task, for one that has given way.
  };

  using Threads = std::list<std::jthread>;

  void StartThread(int niceness) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Run(Threads::iterator self);

  Mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable changed_;  // A thread has ended, or a task may resume.
  std::deque<Waiting> queue_ ABSL_GUARDED_BY(mutex_);
  int may_pause_ ABSL_GUARDED_BY(mutex_);  // How many more tasks.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  Threads threads_ ABSL_GUARDED_BY(mutex_);
  Threads ended_ ABSL_GUARDED_BY(mutex_);  // The last to end. It joins the one before it.
};

// Calls `tick` once every `interval` until the thread is destroyed.
std::jthread Every(Duration interval, std::function<void()> tick);

}  // namespace tenfold::server
