// Chunks that are each made of one or more stored pieces. A TIFF strip or a FITS tile is often one
// row, which is too little to be worth a request or a task. Thread-safe.
#pragma once

#include <vector>

#include "tenfold/core/codec/codec.h"
#include "tenfold/core/format/stored_chunks.h"

namespace tenfold::image {

// How many pieces of that decoded size make a chunk.
int64_t PiecesPerChunk(int64_t piece_bytes);

// A piece's stored bytes. One that was never written has no length.
struct Extent {
  uint64_t offset = 0;
  uint64_t length = 0;
};

class GroupedChunks : public format::StoredChunks {
 protected:
  using StoredChunks::StoredChunks;

  [[nodiscard]] virtual absl::StatusOr<std::vector<Extent>> ExtentsOf(
      const Dims& position) const = 0;
  // The most that the pieces of an intact chunk hold in all.
  [[nodiscard]] virtual int64_t stored_bound() const = 0;

  // For Decode: a piece, out of what was read for its chunk.
  [[nodiscard]] absl::StatusOr<codec::Bytes> BytesOf(const Extent& extent, const Place& place,
                                                     const Blob& stored) const;
  [[nodiscard]] const ByteSource& file() const { return *home().object.bytes; }

 private:
  [[nodiscard]] absl::StatusOr<Place> Locate(const Dims& position) const final;
};

}  // namespace tenfold::image
