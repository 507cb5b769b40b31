// What the directories of a TIFF file say of its pages. Immutable and thread-safe.
#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "tenfold/core/image/tiff_directory.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::image {

// How a page's pixels are stored. A strip counts as a tile that is as wide as the page.
struct PageFormat {
  enum SampleFormat : uint8_t { kUnsigned = 1, kSigned, kFloat, kUntyped, kComplexInt, kComplex };
  enum Predictor : uint8_t { kNoPredictor = 1, kHorizontal, kFloatingPoint };
  enum Compression : uint16_t {
    kUncompressed = 1,
    kLzw = 5,
    kJpeg = 7,
    kDeflate = 8,
    kPackBits = 32773,
    kOldDeflate = 32946,
    kZstd = 50000,
    kWebp = 50001,
  };
  static constexpr int64_t kYCbCr = 6;  // A photometric interpretation.

  int64_t width = 0;
  int64_t height = 0;
  int64_t depth = 1;
  int64_t samples = 1;
  int64_t bits = 1;  // Of each sample; 0 if they differ.
  int64_t sample_format = kUnsigned;
  int64_t photometric = 1;
  bool is_planar = false;  // Each sample has tiles of its own.
  bool is_tiled = false;
  int64_t tile_width = 0;
  int64_t tile_height = 0;
  int64_t compression = kUncompressed;
  int64_t predictor = kNoPredictor;
  bool big_endian = false;
  bool reverses_bits = false;
  // What only libtiff's codecs need.
  std::vector<std::pair<Tag, std::vector<uint32_t>>> codec_fields;
  std::string jpeg_tables;

  bool operator==(const PageFormat&) const = default;

  [[nodiscard]] auto layout() const {
    return std::tuple(width, height, depth, samples, bits, sample_format, photometric, is_planar,
                      is_tiled, tile_width, tile_height, compression);
  }

  // The dtype, or UNIMPLEMENTED with what is not read. The sizes below need it to pass.
  [[nodiscard]] absl::StatusOr<DType> Check() const;

  [[nodiscard]] int64_t tiles_across() const { return (width - 1) / tile_width + 1; }
  [[nodiscard]] int64_t tiles_down() const { return (height - 1) / tile_height + 1; }
  [[nodiscard]] int64_t tile_samples() const { return is_planar ? 1 : samples; }
  // Of one row of a tile.
  [[nodiscard]] int64_t row_elements() const { return tile_width * tile_samples(); }
  [[nodiscard]] int64_t row_bytes() const { return (row_elements() * bits + 7) / 8; }
};

struct TiffPage {
  enum class Kind : uint8_t { kData, kMask, kOverview };

  Kind kind = Kind::kData;
  // Pages that differ in their raster tags, or have masks, differ in this and are not stacked.
  uint64_t raster = 0;
  uint64_t directory = 0;  // Its offset.
  // An overview has none of these.
  std::shared_ptr<const PageFormat> format;
  TiffField offsets;  // One for each tile.
  TiffField byte_counts;
  FilePart description;

  // Pages that agree in this can be planes of one array.
  [[nodiscard]] auto layout() const { return std::pair(format->layout(), raster); }
};

struct TiffPages {
  std::vector<TiffPage> all;
  TiffDirectory::Link first_data;  // The directory of the first page of data.
  int64_t held_bytes = 0;
};

// There is at least one page of data.
absl::StatusOr<TiffPages> ReadTiffPages(HeaderReader& reader);

}  // namespace tenfold::image
