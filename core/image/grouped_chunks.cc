// Writers put a chunk's pieces one after another, so one read covers them. Where they are far
// apart, as in a file that was updated in place, it covers the first, and the rest are read singly.
#include "tenfold/core/image/grouped_chunks.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tenfold/core/image/header_reader.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::image {

int64_t PiecesPerChunk(int64_t piece_bytes) {
  constexpr int64_t kChunkBytes = 256 << 10;
  constexpr int64_t kMostPieces = 1024;
  return std::clamp<int64_t>(kChunkBytes / piece_bytes, 1, kMostPieces);
}

absl::StatusOr<GroupedChunks::Place> GroupedChunks::Locate(const Dims& position) const {
  TENFOLD_ASSIGN_OR_RETURN(std::vector<Extent> extents, ExtentsOf(position));
  std::erase_if(extents, [](const Extent& extent) { return extent.length == 0; });
  if (extents.empty()) return Place{};
  const auto bound = static_cast<uint64_t>(stored_bound());
  uint64_t start = UINT64_MAX;
  uint64_t end = 0;
  uint64_t total = 0;
  for (const auto& [offset, length] : extents) {
    TENFOLD_RETURN_IF_ERROR(CheckInFile(file().size(), offset, length));
    total += length;
    if (total > bound) {
      return absl::DataLossError(
          absl::StrFormat("it has %d bytes, and may have at most %d", total, bound));
    }
    start = std::min(start, offset);
    end = std::max(end, offset + length);
  }
  if (end - start > bound) return InFile(extents[0].offset, extents[0].length);
  return InFile(start, end - start);
}

absl::StatusOr<codec::Bytes> GroupedChunks::BytesOf(const Extent& extent, const Place& place,
                                                    const Blob& stored) const {
  // A table that is not held has been read anew since Locate checked it.
  TENFOLD_RETURN_IF_ERROR(CheckInFile(file().size(), extent.offset, extent.length));
  const auto start = static_cast<uint64_t>(place.read->range.offset);
  if (extent.offset >= start && extent.offset + extent.length <= start + stored.bytes.size()) {
    return codec::Bytes{stored.bytes.subspan(extent.offset - start, extent.length), stored.owner};
  }
  const int64_t length = std::min(static_cast<int64_t>(extent.length), stored_bound());
  std::shared_ptr<std::byte> buffer = PooledBuffer(length);
  const std::span<std::byte> bytes(buffer.get(), length);
  TENFOLD_RETURN_IF_ERROR(file().CopyTo(static_cast<int64_t>(extent.offset), bytes));
  return codec::Bytes{bytes, std::move(buffer)};
}

}  // namespace tenfold::image
