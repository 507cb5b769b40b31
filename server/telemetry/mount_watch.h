// Checks each mount from time to time, so that one which fails shows in the log and the metrics
// whether or not anyone calls. Thread-safe.
#pragma once

#include <condition_variable>
#include <memory>
#include <stop_token>
#include <thread>
#include <vector>

#include "server/store/units.h"
#include "tenfold/core/source/place.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::server {

class MountWatch {
 public:
  struct Reading {
    std::shared_ptr<const source::Mount> mount;
    bool is_up = false;
  };

  MountWatch(const source::Places& places, Duration interval);
  ~MountWatch();

  // Called once. It waits for the first checks, but no more than a second.
  void Start();

  // The data root is among them. One is down until its first check passes.
  [[nodiscard]] std::vector<Reading> readings() const;

 private:
  struct Watched {
    source::Place root;
    // A check on a disk may never return, so one that passed counts only for a time.
    Clock::time_point up_until = Clock::time_point::min();
    bool was_checked = false;
  };

  void Watch(size_t index, const std::stop_token& stop);

  const Duration interval_;
  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Watched> watched_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_;  // One each, so that a stalled mount delays no other.
};

}  // namespace tenfold::server
