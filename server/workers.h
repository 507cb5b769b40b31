// The server's own threads: those that run steps, and those that wake at intervals.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "server/options.h"

namespace tenfold::server {

// Runs tasks in order of arrival. Thread-safe. Destruction runs those that are left.
class Workers {
 public:
  // The kernel lets other threads go before those with a higher `niceness`.
  Workers(int threads, int niceness);

  void Post(std::function<void()> task);

 private:
  void Run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

// Calls `tick` once every `interval` until the thread is destroyed.
std::jthread Every(Duration interval, std::function<void()> tick);

}  // namespace tenfold::server
