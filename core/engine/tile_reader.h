// Reads tiles of a tensor: in place where its layout and source allow, and otherwise gathered into
// the reader's own buffer. Used by one thread.
#pragma once

#include "tenfold/core/engine/tiling.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold::engine {

// Which elements a tile holds, and how they are arranged.
struct TileRequest {
  Range groups;
  Range positions;
  bool by_rows = false;
  int64_t fold = 1;  // Divides the number of positions.
};

// The lines of memory that hold the elements, if they are simple enough to prefetch.
simd::Tile MemoryOf(const TensorView& tensor, const Addressing& addressing, Range groups,
                    Range positions);

class TileReader {
 public:
  // The tile lasts until the next call.
  absl::StatusOr<simd::Tile> Read(const TensorView& tensor, const Addressing& addressing,
                                  const TileRequest& request);

 private:
  simd::Buffer staged_;
  simd::Buffer span_;
  simd::Buffer line_offsets_;
  simd::Buffer column_offsets_;
};

}  // namespace tenfold::engine
