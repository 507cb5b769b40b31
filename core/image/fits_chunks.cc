#include "tenfold/core/image/fits_chunks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tenfold/core/codec/byte_order.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/image/fits_tile_decoder.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::image {
namespace {

// Tiles are numbered in row-major order. A chunk is a run of them along one axis.
struct Tiling {
  Dims tile;
  size_t axis = 0;
  int64_t run = 1;

  [[nodiscard]] Dims chunk(const Dims& shape) const {
    Dims extents = tile;
    extents[axis] = std::min(tile[axis] * run, shape[axis]);
    return extents;
  }
};

absl::StatusOr<Tiling> ReadTiling(const FitsHeader& header, const Dims& shape, DType dtype) {
  Tiling tiling;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t number = shape.size() - axis;
    TENFOLD_ASSIGN_OR_RETURN(
        const int64_t extent,
        header.Integer(absl::StrCat("ZTILE", number), 1, INT64_MAX, number == 1 ? shape[axis] : 1));
    tiling.tile.push_back(std::min(extent, shape[axis]));
    if (extent < shape[axis]) tiling.axis = axis;
  }
  const int64_t pixels = ElementCount(tiling.tile);
  if (pixels > codec::kMaxChunkBytes / std::max<int64_t>(SizeOf(dtype), 4)) {
    return format::Unsupported("a tile of shape " + FormatShape(tiling.tile));
  }
  // Only then do the tiles of a run, end to end, make a row-major chunk.
  if (std::all_of(tiling.tile.begin(), tiling.tile.begin() + tiling.axis,
                  [](int64_t extent) { return extent == 1; })) {
    tiling.run = PiecesPerChunk(pixels * SizeOf(dtype));
  }
  return tiling;
}

class FitsChunks final : public GroupedChunks {
 public:
  FitsChunks(const format::StoredFile& file, std::string_view name, const format::Contiguous& image,
             Tiling tiling, TileTable table, const TileDecoder& decoder)
      : GroupedChunks(image.type.dtype, image.shape, tiling.chunk(image.shape), {}, file, name),
        tiling_(std::move(tiling)),
        table_(std::move(table)),
        decoder_(decoder),
        flips_sign_(image.flips_sign) {}

  [[nodiscard]] int64_t decoding_bytes() const override {
    return stored_bound() + ElementCount(tiling_.tile) * decoder_.working_bytes() + (256 << 10);
  }

 private:
  struct Run {
    Dims shape;  // Cut to fit the image.
    int64_t first = 0;
    std::vector<FitsTile> tiles;
  };

  [[nodiscard]] absl::StatusOr<Run> RunAt(const Dims& position) const {
    Run run;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const int64_t start = position[axis] * chunk_shape()[axis];
      run.shape.push_back(std::min(chunk_shape()[axis], shape()[axis] - start));
      run.first =
          run.first * ((shape()[axis] - 1) / tiling_.tile[axis] + 1) + start / tiling_.tile[axis];
    }
    const int64_t count = (run.shape[tiling_.axis] - 1) / tiling_.tile[tiling_.axis] + 1;
    TENFOLD_ASSIGN_OR_RETURN(run.tiles, table_.Read(file(), run.first, count));
    return run;
  }

  [[nodiscard]] bool Prepare(const Dims& /*position*/) const override { return table_.is_held(); }

  [[nodiscard]] absl::StatusOr<std::vector<Extent>> ExtentsOf(const Dims& position) const override {
    TENFOLD_ASSIGN_OR_RETURN(const Run run, RunAt(position));
    std::vector<Extent> extents(run.tiles.size());
    std::ranges::transform(run.tiles, extents.begin(), &FitsTile::extent);
    return extents;
  }

  // PLIO can take eight bytes for a pixel, and gzip a little over that for a double.
  [[nodiscard]] int64_t stored_bound() const override {
    return 9 * ElementCount(chunk_shape()) + 256 * tiling_.run + 4096;
  }

  [[nodiscard]] absl::StatusOr<TensorView> Decode(const Dims& position, const Place& place,
                                                  Blob stored) const override {
    TENFOLD_ASSIGN_OR_RETURN(const Run run, RunAt(position));
    const int64_t bytes = ElementCount(run.shape) * SizeOf(dtype());
    const int64_t tile_bytes = bytes / run.shape[tiling_.axis] * tiling_.tile[tiling_.axis];
    const std::shared_ptr<std::byte> buffer = PooledBuffer(bytes);
    const std::span<std::byte> pixels(buffer.get(), bytes);
    for (int64_t i = 0; i < std::ssize(run.tiles); ++i) {
      TENFOLD_ASSIGN_OR_RETURN(codec::Bytes tile, BytesOf(run.tiles[i].extent, place, stored));
      TENFOLD_RETURN_IF_ERROR(decoder_.Decode(
          run.tiles[i], run.first + i, std::move(tile),
          pixels.subspan(i * tile_bytes, std::min(tile_bytes, bytes - i * tile_bytes))));
    }
    if (flips_sign_) codec::FlipSigns(pixels, SizeOf(dtype()));
    return TensorView{Layout::RowMajor(dtype(), run.shape), MemorySource(pixels, buffer)};
  }

  Tiling tiling_;
  TileTable table_;
  TileDecoder decoder_;
  bool flips_sign_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ChunkedArray>> OpenFitsTiles(const format::StoredFile& file,
                                                                  std::string_view name,
                                                                  const FitsHeader& header,
                                                                  TileTable table, DType stored,
                                                                  const format::Contiguous& image) {
  TENFOLD_ASSIGN_OR_RETURN(const TileDecoder decoder, TileDecoder::For(header, table, stored));
  TENFOLD_ASSIGN_OR_RETURN(Tiling tiling, ReadTiling(header, image.shape, stored));
  int64_t tiles = 1;
  for (size_t axis = 0; axis < image.shape.size(); ++axis) {
    tiles *= (image.shape[axis] - 1) / tiling.tile[axis] + 1;
  }
  if (tiles != table.tiles()) {
    return BadFits(
        absl::StrCat("it has ", tiles, " tiles, and its table ", table.tiles(), " rows"));
  }
  return std::make_shared<const FitsChunks>(file, name, image, std::move(tiling), std::move(table),
                                            decoder);
}

}  // namespace tenfold::image
