// Prefetching. A tile that takes several passes would leave memory idle during all but the first,
// so the passes share the job of fetching the next one. None of this affects any result.
#pragma once

#include <array>

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// Runs along lines of memory, which need not be valid.
struct Prefetcher {
  uintptr_t line = 0;
  int64_t offset = 0;
  int64_t line_bytes = 0;
  int64_t pitch = 0;
  int64_t step = 64;  // Bytes fetched for each 64 that a kernel reads.

  // Keeps pace with a kernel that has read `kBytes` more.
  template <int64_t kBytes>
  [[gnu::always_inline]] void Advance() {
#pragma GCC unroll 16
    for (int64_t i = 0; i < CeilDiv(kBytes, 64); ++i) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(line + offset));
      offset += kBytes < 64 ? step * kBytes >> 6 : step;
    }
    if (offset >= line_bytes) [[unlikely]] {
      offset = pitch == line_bytes ? offset - line_bytes : 0;
      line += pitch;
    }
  }
};

// A kernel's second tile, which has no Prefetcher. The next one most likely starts where it ends.
struct SecondTile {
  SecondTile(const Tile& tile, int64_t element_size)
      : tile(tile), ahead(tile.lines > 1 ? tile.lines * tile.pitch : tile.length * element_size) {}

  template <typename T>
  [[nodiscard, gnu::always_inline]] const T* At(int64_t line, int64_t column) const {
    const T* element = reinterpret_cast<const T*>(tile.data + line * tile.pitch) + column;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(element) + ahead),
                       0, 2);
    return element;
  }

  Tile tile;
  int64_t ahead;
};

// One thread's plan for the tile that it is working on.
class Lookahead {
 public:
  // The memory of the next tile of a tensor. Its `data` is null if that is not known.
  struct Next {
    Tile tile;
    int64_t element_size = 1;
  };

  static Lookahead& OfThisThread();

  // Starts a tile, whose passes are expected to be like those of the last. They take turns at
  // fetching the next tiles of up to two tensors, unless the tile is only to be `read_once`.
  void StartTile(const Next& lead, const Next& other, bool read_once);

  // A pass over `tile`, or over a staged form of it, takes a prefetcher and hands it back.
  Prefetcher StartPass(const Tile& tile, int64_t element_size);
  void EndPass(const Prefetcher& prefetcher) { shares_[turn_].prefetcher = prefetcher; }

 private:
  // The fetching of one tensor's next tile.
  struct Share {
    Prefetcher prefetcher;
    int64_t bytes = 0;
    int64_t read = 0;  // By the passes whose turn it has been.
    int64_t expected = 0;
  };

  std::array<Share, 2> shares_;
  size_t turn_ = 0;
  uintptr_t next_ = 0;
  int64_t passes_ = 0;
  bool is_shared_ = false;
};

}  // namespace tenfold::simd
