// The standard mutex, declared so that clang's -Wthread-safety can check Abseil's annotations.
// Unlike a prebuilt absl::Mutex, it is also visible to ThreadSanitizer.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace tenfold {

class ABSL_LOCKABLE Mutex : public std::mutex {};

class ABSL_SCOPED_LOCKABLE Lock : public std::unique_lock<std::mutex> {
 public:
  explicit Lock(Mutex& guard) ABSL_EXCLUSIVE_LOCK_FUNCTION(guard) : unique_lock(guard) {}
  ~Lock() ABSL_UNLOCK_FUNCTION() = default;
};

}  // namespace tenfold
