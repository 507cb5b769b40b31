#include "tenfold/core/graph/recent_chunks.h"

namespace tenfold::graph {

struct RecentChunks::Chunk {
  absl::StatusOr<TensorView> Decoded() {
    const Lock lock(mutex);
    if (decode) decoded = std::exchange(decode, nullptr)();
    return decoded;
  }

  Mutex mutex;
  std::function<absl::StatusOr<TensorView>()> decode;  // Null once it has run.
  absl::StatusOr<TensorView> decoded;
};

// Blocks wait for their bytes in order, so only the first block to ask for a chunk need wait for
// it.
std::vector<PendingChunk> RecentChunks::Fetch(const ChunkedArray& array,
                                              std::span<const Dims> positions) {
  constexpr int64_t kEntryBytes = 512;
  const int64_t bytes = ElementCount(array.chunk_shape()) * SizeOf(array.dtype()) + kEntryBytes;
  std::vector<PendingChunk> pending;
  std::vector<Dims> unknown;
  std::vector<std::pair<size_t, Chunk*>> added;
  const Lock lock(mutex_);
  for (const Dims& position : positions) {
    std::shared_ptr<Chunk>& chunk = chunks_[{&array, position}];
    if (chunk == nullptr) {
      chunk = std::make_shared<Chunk>();
      unknown.push_back(position);
      added.emplace_back(pending.size(), chunk.get());
      sizes_.push_back({{&array, position}, bytes});
      room_ -= bytes;
    }
    pending.push_back({[chunk] { return chunk->Decoded(); }});
  }
  auto next = added.begin();
  for (PendingChunk& fetched : array.Fetch(unknown)) {
    const auto [place, chunk] = *next++;
    chunk->decode = std::move(fetched.decode);
    pending[place].await_bytes = std::move(fetched.await_bytes);
  }
  for (; room_ < 0; sizes_.pop_front()) {
    chunks_.erase(sizes_.front().first);
    room_ += sizes_.front().second;
  }
  return pending;
}

}  // namespace tenfold::graph
