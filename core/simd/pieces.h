// For kernels that take a tile a row, or a piece of one, at a time.
#pragma once

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

// One group of a tile by rows.
inline Tile RowOf(const Tile& rows, int64_t row) {
  return {rows.data + row * rows.pitch, rows.pitch, 1, rows.length, true};
}

// The part of a row from `start` that is short enough to work on while the next arrives from
// memory.
inline Tile PieceOf(const Tile& row, int64_t element_size, int64_t start) {
  constexpr int64_t kPiece = 1024;
  const int64_t rest = row.length - start;
  return {row.data + start * element_size, 0, 1, rest < 2 * kPiece ? rest : kPiece, true};
}

// They fetch only what follows each piece in memory, which need not be valid.
inline int64_t BytesAhead(const Tile& piece) {
  return piece.lines > 1 ? kBandLines * piece.pitch : 6 << 10;
}
[[gnu::always_inline]] inline void PrefetchAt(const void* address, int64_t bytes_ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + bytes_ahead));
}

}  // namespace tenfold::simd
