// Work that other threads hand to an event loop's thread. Thread-safe.
#pragma once

#include <sys/eventfd.h>

#include <functional>
#include <utility>
#include <vector>

#include "tenfold/core/io/file.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::server {

class Mailbox {
 public:
  // It is readable while there is work.
  [[nodiscard]] int descriptor() const { return bell_.get(); }

  void Post(std::function<void()> work) {
    const Lock lock(mutex_);
    posted_.push_back(std::move(work));
    if (posted_.size() == 1) eventfd_write(bell_.get(), 1);
  }

  // Runs what has been posted so far.
  void Run() {
    std::vector<std::function<void()>> all;
    {
      const Lock lock(mutex_);
      eventfd_t rings = 0;
      eventfd_read(bell_.get(), &rings);
      all.swap(posted_);
    }
    for (std::function<void()>& work : all) std::exchange(work, nullptr)();
  }

 private:
  const Descriptor bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Mutex mutex_;
  std::vector<std::function<void()>> posted_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::server
