// A TIFF file is a chain of directories, one for each page. A directory is a list of tagged fields.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tenfold/core/image/header_reader.h"

namespace tenfold::image {

// The numbers are those of TIFF 6.0, GeoTIFF, GDAL and MetaMorph.
enum class Tag : uint16_t {
  kNewSubfileType = 254,
  kSubfileType = 255,
  kImageWidth = 256,
  kImageLength = 257,
  kBitsPerSample = 258,
  kCompression = 259,
  kPhotometric = 262,
  kFillOrder = 266,
  kImageDescription = 270,
  kStripOffsets = 273,
  kSamplesPerPixel = 277,
  kRowsPerStrip = 278,
  kStripByteCounts = 279,
  kPlanarConfiguration = 284,
  kT4Options = 292,
  kT6Options = 293,
  kDateTime = 306,
  kPredictor = 317,
  kTileWidth = 322,
  kTileLength = 323,
  kTileOffsets = 324,
  kTileByteCounts = 325,
  kExtraSamples = 338,
  kSampleFormat = 339,
  kJpegTables = 347,
  kYCbCrSubsampling = 530,
  kImageDepth = 32997,
  kModelPixelScale = 33550,
  kStkPlanes = 33629,
  kModelTiepoint = 33922,
  kModelTransformation = 34264,
  kGeoKeyDirectory = 34735,
  kGdalMetadata = 42112,
  kGdalNodata = 42113,
  kLercParameters = 50674,
};

// Those of GeoTIFF and GDAL, which make a page a raster.
inline constexpr std::array kRasterTags = {Tag::kModelPixelScale,     Tag::kModelTiepoint,
                                           Tag::kModelTransformation, Tag::kGeoKeyDirectory,
                                           Tag::kGdalMetadata,        Tag::kGdalNodata};

struct TiffField {
  Tag tag = Tag::kStripOffsets;
  uint16_t type = 0;
  uint8_t item_bytes = 1;
  bool big_endian = false;
  FilePart bytes;

  [[nodiscard]] uint64_t count() const { return bytes.size / item_bytes; }
  [[nodiscard]] bool is_integer() const;
  // Precondition: it has that integer, and its bytes are held.
  [[nodiscard]] uint64_t HeldInteger(uint64_t index) const {
    return UnsignedOf(std::string_view(bytes.held).substr(index * item_bytes, item_bytes),
                      big_endian);
  }
  // Precondition: it has those integers, and lies in the file.
  [[nodiscard]] absl::StatusOr<std::vector<uint64_t>> Integers(const ByteSource& file,
                                                               uint64_t first,
                                                               uint64_t count) const;
};

// It must not outlive its reader.
class TiffDirectory {
 public:
  struct Link {
    bool big_endian = false;
    bool is_bigtiff = false;
    uint64_t offset = 0;  // 0 ends the chain.
  };
  static absl::StatusOr<Link> FirstLink(HeaderReader& reader);
  static absl::StatusOr<TiffDirectory> Read(HeaderReader& reader, const Link& link);

  [[nodiscard]] const Link& next() const { return next_; }
  // Null if it is absent or empty.
  [[nodiscard]] const TiffField* Find(Tag tag) const;

  // These give no items for an absent field, and at most the first 65,536.
  [[nodiscard]] absl::StatusOr<std::vector<uint32_t>> Integers(Tag tag) const;
  [[nodiscard]] absl::StatusOr<std::vector<double>> Doubles(Tag tag) const;
  // The field's first item. Without a `fallback` it must be there.
  [[nodiscard]] absl::StatusOr<int64_t> Integer(Tag tag, std::optional<int64_t> fallback) const;
  [[nodiscard]] absl::StatusOr<std::string> Text(Tag tag) const;

 private:
  explicit TiffDirectory(HeaderReader& reader) : reader_(&reader) {}
  [[nodiscard]] absl::StatusOr<std::string_view> FirstItems(const TiffField& field) const;

  HeaderReader* reader_;
  std::vector<TiffField> fields_;
  Link next_;
};

// Up to its first NUL. It charges for parsing it too. A text of over 16 MiB is UNIMPLEMENTED.
absl::StatusOr<std::string> ReadTiffText(HeaderReader& reader, const FilePart& text);

absl::Status BadTiff(const std::string& cause);

}  // namespace tenfold::image
