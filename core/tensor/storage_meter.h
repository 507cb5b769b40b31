// What one call asks of storage, and how long that holds it up. As with WaitScope, readers find the
// meter through their thread, so nothing in between has to pass it on. Thread-safe.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tenfold/core/tensor/mutex.h"

namespace tenfold {

struct StorageUse {
  // The time in which some thread of the call waited for storage while none of its tasks computed.
  std::chrono::nanoseconds waited{0};
  int64_t requests = 0;
  int64_t bytes = 0;
  std::vector<std::string> sources;  // The first few that it named, each once.
  bool has_more_sources = false;
};

// It must be owned by a shared_ptr, since a request may outlive its call.
class StorageMeter : public std::enable_shared_from_this<StorageMeter> {
 public:
  // While it lives, this thread's reads count toward `meter`, which may be null.
  class Scope {
   public:
    // `computes` is for a task of a loop: it makes headway whenever it is not waiting itself.
    Scope(StorageMeter* meter, bool computes);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    StorageMeter* outer_meter_;
    bool was_computing_;
    bool adds_task_;
  };

  // While it lives, this thread waits for storage.
  class Wait {
   public:
    Wait();
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

   private:
    int64_t shift_ = 0;
  };

  // This thread's, or null.
  static StorageMeter* Current();
  // These two do nothing on a thread that has no meter. Mapped bytes take no request.
  static void NoteMapped(int64_t bytes);
  static void NoteSource(const std::string& name);

  void AddRequest(int64_t bytes);

  // Precondition: no thread is waiting.
  [[nodiscard]] StorageUse use() const;

 private:
  void Shift(int64_t change);

  std::atomic<int64_t> threads_ = 0;  // How many wait, and in the low half how many compute.
  std::atomic<int64_t> waited_nanoseconds_ = 0;
  std::atomic<int64_t> requests_ = 0;
  std::atomic<int64_t> bytes_ = 0;
  mutable Mutex mutex_;
  std::vector<std::string> sources_ ABSL_GUARDED_BY(mutex_);
  bool has_more_sources_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tenfold
