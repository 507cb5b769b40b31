#include "tenfold/core/simd/lookahead.h"

#include <algorithm>

namespace tenfold::simd {
namespace {

// A line that does not start on a cache line may reach into one more.
int64_t OverhangOf(const Tile& tile) {
  return (reinterpret_cast<uintptr_t>(tile.data) | tile.pitch) % 64 != 0 ? 64 : 0;
}

Prefetcher Over(const Tile& tile, int64_t element_size) {
  const int64_t line_bytes = tile.length * element_size;
  const bool is_dense = tile.lines == 1 || tile.pitch == line_bytes;
  return {.line = reinterpret_cast<uintptr_t>(tile.data),
          .line_bytes = is_dense ? tile.lines * line_bytes : line_bytes + OverhangOf(tile),
          .pitch = is_dense ? tile.lines * line_bytes : tile.pitch};
}

}  // namespace

Lookahead& Lookahead::OfThisThread() {
  thread_local Lookahead lookahead;
  return lookahead;
}

void Lookahead::StartTile(const Next& lead, const Next& other, bool read_once) {
  constexpr int64_t kMostThatStaysCached = 256 << 10;
  constexpr int64_t kTooSmallToRunAheadIn = 16 << 10;
  for (size_t i = 0; i < shares_.size(); ++i) {
    const auto& [tile, size] = i == 0 ? lead : other;
    const int64_t bytes = tile.data != nullptr ? tile.lines * tile.length * size : 0;
    shares_[i] = {Over(tile, size), bytes, 0, shares_[i].read};
  }
  const int64_t bytes = shares_[0].bytes;
  is_shared_ =
      bytes > 0 && bytes <= kMostThatStaysCached && passes_ > 0 &&
      (2 * shares_[0].expected > 3 * bytes || !read_once || bytes <= kTooSmallToRunAheadIn);
  passes_ = 0;
  next_ = shares_[0].prefetcher.line;
}

Prefetcher Lookahead::StartPass(const Tile& tile, int64_t element_size) {
  turn_ = shares_[1].bytes > 0 ? passes_ % 2 : 0;
  ++passes_;
  Share& share = shares_[turn_];
  const bool is_done = share.read >= share.expected;
  share.read += tile.lines * tile.length * element_size;
  if (is_shared_) {
    // Some fetches are lost at the end of each line.
    const int64_t bytes =
        share.bytes + (share.prefetcher.line_bytes < share.bytes ? share.bytes / 8 : 0);
    share.prefetcher.step =
        is_done ? 0 : std::min<int64_t>(CeilDiv(64 * bytes, share.expected), 64);
    return share.prefetcher;
  }
  // A lone pass fetches just ahead of itself: along rows by bytes, and down columns by a band.
  constexpr int64_t kBytesAhead = 6 << 10;
  Prefetcher own = Over(tile, element_size);
  const int64_t ahead =
      std::max(kBytesAhead, tile.by_rows ? 0 : kBandLines * tile.length * element_size);
  if (own.pitch == own.line_bytes && next_ != 0 && ahead < own.line_bytes &&
      2 * own.line_bytes > share.bytes) {
    own.pitch = static_cast<int64_t>(next_ - own.line);  // It runs on into the next tile.
  }
  own.line += ahead / own.line_bytes * own.pitch;
  own.offset = ahead % own.line_bytes;
  return own;
}

}  // namespace tenfold::simd
