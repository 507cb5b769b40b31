#include "tenfold/core/simd/lookahead.h"

#include <utility>

namespace tenfold::simd {
namespace {

Prefetcher Over(const Tile& tile, int64_t element_size) {
  const int64_t line_bytes = tile.length * element_size;
  const bool is_dense = tile.lines == 1 || tile.pitch == line_bytes;
  return {.line = reinterpret_cast<uintptr_t>(tile.data),
          .line_bytes = is_dense ? tile.lines * line_bytes : line_bytes,
          .pitch = is_dense ? tile.lines * line_bytes : tile.pitch};
}

}  // namespace

Lookahead& Lookahead::OfThisThread() {
  thread_local Lookahead lookahead;
  return lookahead;
}

void Lookahead::StartTile(const Tile& next, int64_t element_size) {
  constexpr int64_t kMostThatStaysCached = 256 << 10;
  const int64_t passes = std::exchange(passes_, 0);
  const bool is_worth_it =
      next.data != nullptr && next.lines * next.length * element_size <= kMostThatStaysCached;
  expected_passes_ = is_worth_it ? passes : 0;
  element_size_ = element_size;
  shared_ = Over(next, element_size);
  next_ = shared_.line;
}

Prefetcher Lookahead::StartPass(const Tile& tile, int64_t element_size) {
  ++passes_;
  if (expected_passes_ > 1) {
    shared_.step = passes_ > expected_passes_
                       ? 0
                       : CeilDiv(64 * element_size_, element_size * expected_passes_);
    return shared_;
  }
  // A lone pass fetches just ahead of itself: along rows by bytes, and down columns by a band.
  constexpr int64_t kBytesAhead = 6 << 10;
  Prefetcher own = Over(tile, element_size);
  const int64_t ahead =
      std::max(kBytesAhead, tile.by_rows ? 0 : kBandLines * tile.length * element_size);
  if (own.pitch == own.line_bytes && next_ != 0 && ahead < own.line_bytes) {
    own.pitch = static_cast<int64_t>(next_ - own.line);  // It runs on into the next tile.
  }
  own.line += ahead / own.line_bytes * own.pitch;
  own.offset = ahead % own.line_bytes;
  return own;
}

}  // namespace tenfold::simd
