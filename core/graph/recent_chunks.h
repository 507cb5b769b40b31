// The chunks that a scan asked for last. Where neighbouring blocks need the same chunk, as those of
// a rolling window or a difference do, it is fetched and decoded once for all of them. Thread-safe.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "tenfold/core/tensor/chunked.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::graph {

class RecentChunks {
 public:
  // It forgets the oldest chunks beyond this size, as decoded.
  explicit RecentChunks(int64_t capacity_bytes) : room_(capacity_bytes) {}

  // As ChunkedArray::Fetch.
  std::vector<PendingChunk> Fetch(const ChunkedArray& array, std::span<const Dims> positions);

 private:
  struct Chunk;
  using Key = std::pair<const ChunkedArray*, Dims>;

  Mutex mutex_;
  std::map<Key, std::shared_ptr<Chunk>> chunks_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<Key, int64_t>> sizes_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  int64_t room_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::graph
