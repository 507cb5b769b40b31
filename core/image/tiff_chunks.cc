#include "tenfold/core/image/tiff_chunks.h"

#include <algorithm>

#include "tenfold/core/format/contiguous.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/image/grouped_chunks.h"
#include "tenfold/core/image/tiff_codecs.h"
#include "tenfold/core/image/tiff_samples.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::image {
namespace {

bool HasRawRows(const PageFormat& page) {
  return page.compression == PageFormat::kUncompressed && !page.is_tiled;
}

// A chunk is a tile, a run of compressed strips, or any run of uncompressed rows.
int64_t RowsPerChunk(const PageFormat& page, DType dtype) {
  if (page.is_tiled) return page.tile_height;
  const int64_t rows = HasRawRows(page) ? 1 : page.tile_height;
  return std::min(rows * PiecesPerChunk(rows * page.row_elements() * SizeOf(dtype)), page.height);
}

Dims ShapeOfSeries(const TiffSeries& series) {
  Dims shape;
  for (const TiffAxis& axis : series.axes) shape.push_back(axis.extent);
  return shape;
}

Dims ShapeOfChunk(const TiffSeries& series, const PageFormat& page, int64_t rows) {
  Dims shape;
  for (const TiffAxis& axis : series.axes) {
    int64_t& extent = shape.emplace_back(1);
    if (axis.role == TiffAxis::Role::kSample) extent = page.tile_samples();
    if (axis.role == TiffAxis::Role::kRow) extent = rows;
    if (axis.role == TiffAxis::Role::kColumn) extent = page.tile_width;
  }
  return shape;
}

class TiffChunks final : public GroupedChunks {
 public:
  TiffChunks(const format::StoredFile& file, std::string_view name,
             std::shared_ptr<const TiffPages> pages, const TiffSeries& series,
             const PageFormat& page, DType dtype, const Element& fill)
      : GroupedChunks(dtype, ShapeOfSeries(series),
                      ShapeOfChunk(series, page, RowsPerChunk(page, dtype)), fill, file, name),
        pages_(std::move(pages)),
        planes_(series.pages),
        first_(page),
        fill_value_(fill),
        rows_(RowsPerChunk(page, dtype)) {
    for (const TiffAxis& axis : series.axes) roles_.push_back(axis.role);
  }

  [[nodiscard]] int64_t decoding_bytes() const override {
    return stored_bound() * (first_.reverses_bits ? 2 : 1) + rows_ * first_.row_bytes() +
           ExpandingBytes(first_);
  }

 private:
  // Where a chunk lies.
  struct Spot {
    const TiffPage* page = nullptr;
    int64_t sample = 0;
    int64_t column = 0;  // In tiles.
    int64_t first_row = 0;
    int64_t end_row = 0;
  };

  // Some rows of a chunk, which are stored together.
  struct Piece {
    Extent extent;
    int64_t rows = 0;
  };

  [[nodiscard]] Spot SpotAt(const Dims& position) const {
    Spot spot;
    int64_t plane = 0;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      if (roles_[axis] == TiffAxis::Role::kPage) plane = plane * shape()[axis] + position[axis];
      if (roles_[axis] == TiffAxis::Role::kSample) spot.sample = position[axis];
      if (roles_[axis] == TiffAxis::Role::kRow) spot.first_row = position[axis] * rows_;
      if (roles_[axis] == TiffAxis::Role::kColumn) spot.column = position[axis];
    }
    spot.page = &pages_->all[planes_[plane]];
    spot.end_row = std::min(spot.first_row + rows_, first_.height);
    return spot;
  }

  [[nodiscard]] absl::StatusOr<std::vector<Piece>> PiecesAt(const Spot& spot) const {
    const int64_t height = first_.tile_height;
    const int64_t top = spot.first_row / height;
    const int64_t count = (spot.end_row - 1) / height - top + 1;
    const int64_t index =
        (spot.sample * first_.tiles_down() + top) * first_.tiles_across() + spot.column;
    TENFOLD_ASSIGN_OR_RETURN(const auto offsets, spot.page->offsets.Integers(file(), index, count));
    TENFOLD_ASSIGN_OR_RETURN(const auto lengths,
                             spot.page->byte_counts.Integers(file(), index, count));
    std::vector<Piece> pieces;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t start = std::max(spot.first_row, (top + i) * height);
      Piece piece{{offsets[i], lengths[i]}, std::min(spot.end_row, (top + i + 1) * height) - start};
      if ((offsets[i] == 0) != (lengths[i] == 0) && (offsets[i] == 0 || !first_.is_tiled)) {
        return BadTiff("a tile or strip has an offset or a length, but not both");
      }
      if (first_.compression == PageFormat::kUncompressed && lengths[i] != 0) {
        const uint64_t skipped = (start - (top + i) * height) * first_.row_bytes();
        const uint64_t wanted = piece.rows * first_.row_bytes();
        if (lengths[i] < skipped + wanted) return BadTiff("a tile or strip is too short");
        TENFOLD_RETURN_IF_ERROR(CheckInFile(file().size(), offsets[i], skipped + wanted));
        piece.extent = {offsets[i] + skipped, wanted};
        Extent* last = pieces.empty() ? nullptr : &pieces.back().extent;
        if (last != nullptr && last->length != 0 &&
            last->offset + last->length == piece.extent.offset) {
          last->length += wanted;
          pieces.back().rows += piece.rows;
          continue;
        }
      }
      pieces.push_back(piece);
    }
    return pieces;
  }

  [[nodiscard]] bool Prepare(const Dims& position) const override {
    const TiffPage& page = *SpotAt(position).page;
    return page.offsets.bytes.is_held() && page.byte_counts.bytes.is_held();
  }

  [[nodiscard]] absl::StatusOr<std::vector<Extent>> ExtentsOf(const Dims& position) const override {
    TENFOLD_ASSIGN_OR_RETURN(const std::vector<Piece> pieces, PiecesAt(SpotAt(position)));
    std::vector<Extent> extents(pieces.size());
    std::ranges::transform(pieces, extents.begin(), &Piece::extent);
    return extents;
  }

  // LZW can add half to noise and JPEG more, and each strip may carry its own tables.
  [[nodiscard]] int64_t stored_bound() const override {
    const int64_t bytes = rows_ * first_.row_elements() * SizeOf(dtype());
    if (first_.compression == PageFormat::kUncompressed) return bytes + (16 << 10);
    return 2 * bytes + (rows_ / first_.tile_height + 64) * 1024;
  }

  [[nodiscard]] absl::StatusOr<TensorView> Decode(const Dims& position, const Place& place,
                                                  Blob stored) const override {
    const Spot spot = SpotAt(position);
    const PageFormat& page = *spot.page->format;
    const int64_t rows = spot.end_row - spot.first_row;
    const int64_t size = SizeOf(dtype());
    const int64_t row_bytes = page.row_elements() * size;
    Dims cut = chunk_shape();
    for (size_t axis = 0; axis < cut.size(); ++axis) {
      if (roles_[axis] == TiffAxis::Role::kRow) cut[axis] = rows;
    }
    Layout layout = Layout::RowMajor(dtype(), std::move(cut));
    // A tile is wider than a page of one column, which may have no axis for columns.
    if (std::ranges::count(roles_, TiffAxis::Role::kColumn) == 0) {
      for (size_t axis = 0; axis < roles_.size(); ++axis) {
        if (roles_[axis] == TiffAxis::Role::kRow) layout.strides[axis] = page.row_elements();
      }
    }

    TENFOLD_ASSIGN_OR_RETURN(const std::vector<Piece> pieces, PiecesAt(spot));
    const bool is_ready = pieces.size() == 1 && pieces[0].extent.length != 0 &&
                          HoldsPlainElements(page, dtype()) && (!page.big_endian || size == 1);
    const std::shared_ptr<std::byte> buffer = is_ready ? nullptr : PooledBuffer(rows * row_bytes);
    int64_t done = 0;
    for (const Piece& piece : pieces) {
      if (piece.extent.length == 0) {
        for (int64_t at = 0; at < piece.rows * row_bytes; at += size) {
          std::copy_n(fill_value_.begin(), size, buffer.get() + done + at);
        }
      } else {
        TENFOLD_ASSIGN_OR_RETURN(codec::Bytes bytes, BytesOf(piece.extent, place, stored));
        TENFOLD_ASSIGN_OR_RETURN(bytes, ExpandTile(page, std::move(bytes), piece.rows));
        if (is_ready) return TensorView{layout, MemorySource(bytes.data, std::move(bytes.owner))};
        ConvertRows(page, dtype(), bytes.data, buffer.get() + done);
      }
      done += piece.rows * row_bytes;
    }
    return TensorView{layout, MemorySource(std::span(buffer.get(), done), buffer)};
  }

  std::shared_ptr<const TiffPages> pages_;
  std::vector<uint32_t> planes_;
  std::vector<TiffAxis::Role> roles_;
  const PageFormat& first_;  // In `pages_`. All the planes have its layout.
  Element fill_value_;
  int64_t rows_;  // Of a chunk.
};

// Where the pages start, if they are plain elements that lie end to end.
absl::StatusOr<std::optional<int64_t>> StartOfOnePiece(const ByteSource& file,
                                                       const TiffPages& pages,
                                                       const TiffSeries& series, DType dtype) {
  std::optional<uint64_t> start;
  uint64_t end = 0;
  for (const uint32_t plane : series.pages) {
    const TiffPage& page = pages.all[plane];
    const PageFormat& form = *page.format;
    if (!HasRawRows(form) || !HoldsPlainElements(form, dtype) || form.reverses_bits ||
        !page.offsets.bytes.is_held() || !page.byte_counts.bytes.is_held()) {
      return std::nullopt;
    }
    const int64_t strips = form.tiles_down() * (form.is_planar ? form.samples : 1);
    if (!start) start = end = page.offsets.HeldInteger(0);
    for (int64_t strip = 0; strip < strips; ++strip) {
      const int64_t top = strip % form.tiles_down() * form.tile_height;
      const uint64_t bytes = std::min(form.tile_height, form.height - top) * form.row_bytes();
      if (page.offsets.HeldInteger(strip) != end || end == 0 ||
          page.byte_counts.HeldInteger(strip) < bytes) {
        return std::nullopt;
      }
      TENFOLD_RETURN_IF_ERROR(CheckInFile(file.size(), end, bytes));
      end += bytes;
    }
  }
  return start;
}

}  // namespace

absl::StatusOr<TiffPixels> OpenTiffPixels(const format::StoredFile& file, std::string_view name,
                                          const std::shared_ptr<const TiffPages>& pages,
                                          const TiffSeries& series,
                                          const std::optional<Scalar>& fill) {
  const PageFormat& page = *pages->all[series.pages[0]].format;
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype, page.Check());
  for (const uint32_t plane : series.pages) {
    const PageFormat& other = *pages->all[plane].format;
    if (&other != &page) TENFOLD_RETURN_IF_ERROR(other.Check().status());
  }
  const Dims shape = ShapeOfSeries(series);
  TENFOLD_RETURN_IF_ERROR(format::CheckStoredShape(shape));

  TENFOLD_ASSIGN_OR_RETURN(const std::optional<int64_t> start,
                           StartOfOnePiece(*file.object.bytes, *pages, series, dtype));
  const int64_t planes = ElementCount(shape) / page.width / page.height / page.samples;
  const bool runs_on = planes != std::ssize(series.pages);
  // A remote window should fetch little more than its rows, and the pieces of an array are large.
  if (start && (runs_on || !file.store->is_remote())) {
    TENFOLD_ASSIGN_OR_RETURN(
        Array array,
        format::ContiguousArray(file, name, {{dtype, page.big_endian}, shape, *start}));
    return TiffPixels{std::move(array)};
  }
  if (runs_on) {
    return format::Unsupported("a stack with one TIFF directory, unless it is plain pixels,");
  }
  const Element element = ToElement(fill.value_or(0.0), dtype).value_or(Element{});
  const auto chunks =
      std::make_shared<const TiffChunks>(file, name, pages, series, page, dtype, element);
  return TiffPixels{Array(chunks), chunks->chunk_shape()};
}

}  // namespace tenfold::image
