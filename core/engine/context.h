// The threads a reduction runs on, and its caller's means of stopping it and bounding its memory.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tenfold {

// Thread-safe; reductions that share a pool share its threads.
class ThreadPool {
 public:
  // The calling thread counts as one of `threads`. 0 means one per CPU that this process may use.
  // The others start when first needed, and callers share them. A forked child needs a new pool.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();

  [[nodiscard]] int threads() const;

  // Runs task(0) to task(count - 1), in any order, and returns when all have ended.
  void ForEach(int64_t count, absl::FunctionRef<void(int64_t)> task);

 private:
  struct Arena;
  std::unique_ptr<Arena> arena_;
};

// The functions are called from many threads at once, and may be empty. They must not reduce on
// the thread that calls them, whose scratch memory is in use.
struct Context {
  ThreadPool* pool = nullptr;  // Null runs everything on the calling thread.
  // Polled about once a megabyte. An error ends the work and becomes its result.
  std::function<absl::Status()> check_stop;
  // Asked before states that outlast a block grow past their first size, which only sums over very
  // wide ranges of magnitude make them do. False ends the work with RESOURCE_EXHAUSTED. What was
  // granted is in use until the call returns, or its Accumulator or Partial is destroyed.
  std::function<bool(int64_t bytes)> reserve_memory;

  // What a reduction may hold of a chunked array: decoded on each thread, and fetched ahead in all.
  // One chunk is always allowed.
  int64_t block_bytes = int64_t{64} << 20;
  int64_t read_ahead_bytes = int64_t{128} << 20;
  // Threads beyond two stay idle where their blocks would take more than this. It changes no bits.
  int64_t all_blocks_bytes = std::numeric_limits<int64_t>::max();

  // Told of elements that have been read, for showing progress.
  std::function<void(int64_t elements)> on_progress;
};

}  // namespace tenfold
