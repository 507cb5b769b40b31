#include "tenfold/core/image/tiff_page.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/codec/codec.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/image/tiff_codecs.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::image {
namespace {

constexpr size_t kMaxPages = 200'000;
constexpr int64_t kMaxPageBytes = 64 << 20;
constexpr int64_t kMaxSamples = UINT16_MAX;

absl::StatusOr<DType> SampleType(const PageFormat& page) {
  const int64_t bits = page.bits;
  if (bits == 0) return format::Unsupported("a TIFF whose samples differ in type");
  std::string name;
  switch (page.sample_format) {
    case PageFormat::kUnsigned:
    case PageFormat::kUntyped:
      if (bits == 1) return DType::kBool;
      // Writers disagree on the byte order of 24 bits.
      if (bits == 24 || (bits > 32 && bits != 64)) break;
      name = absl::StrCat("uint", std::bit_ceil(std::max<uint64_t>(bits, 8)));
      break;
    case PageFormat::kSigned:
      name = absl::StrCat("int", bits);
      break;
    case PageFormat::kFloat:
      name = absl::StrCat("float", bits);
      break;
    case PageFormat::kComplexInt:
      name = absl::StrCat("complex", 2 * bits);
      break;
    case PageFormat::kComplex:
      name = absl::StrCat("complex", bits);
      break;
    default:
      break;
  }
  if (const std::optional<DType> dtype = DTypeNamed(name)) return *dtype;
  return format::Unsupported(
      absl::StrCat("a TIFF sample of ", bits, " bits with SampleFormat ", page.sample_format));
}

bool IsSubsampled(const PageFormat& page) {
  if (page.photometric != PageFormat::kYCbCr || page.samples == 1) return false;
  for (const auto& [tag, values] : page.codec_fields) {
    if (tag == Tag::kYCbCrSubsampling) return values != std::vector<uint32_t>{1, 1};
  }
  return true;
}

absl::StatusOr<TiffPage::Kind> KindOfPage(const TiffDirectory& directory) {
  TENFOLD_ASSIGN_OR_RETURN(const int64_t flags, directory.Integer(Tag::kNewSubfileType, 0));
  TENFOLD_ASSIGN_OR_RETURN(const int64_t old_type, directory.Integer(Tag::kSubfileType, 1));
  if ((flags & 1) != 0 || old_type == 2) return TiffPage::Kind::kOverview;
  return (flags & 4) != 0 ? TiffPage::Kind::kMask : TiffPage::Kind::kData;
}

absl::Status ReadGeometry(const TiffDirectory& directory, PageFormat& page) {
  TENFOLD_ASSIGN_OR_RETURN(page.width, directory.Integer(Tag::kImageWidth, std::nullopt));
  TENFOLD_ASSIGN_OR_RETURN(page.height, directory.Integer(Tag::kImageLength, std::nullopt));
  TENFOLD_ASSIGN_OR_RETURN(page.depth, directory.Integer(Tag::kImageDepth, 1));
  TENFOLD_ASSIGN_OR_RETURN(page.samples, directory.Integer(Tag::kSamplesPerPixel, 1));
  TENFOLD_ASSIGN_OR_RETURN(const int64_t planar, directory.Integer(Tag::kPlanarConfiguration, 1));
  page.is_planar = planar == 2 && page.samples > 1;
  page.is_tiled = directory.Find(Tag::kTileWidth) != nullptr;
  if (page.is_tiled) {
    TENFOLD_ASSIGN_OR_RETURN(page.tile_width, directory.Integer(Tag::kTileWidth, std::nullopt));
    TENFOLD_ASSIGN_OR_RETURN(page.tile_height, directory.Integer(Tag::kTileLength, std::nullopt));
  } else {
    TENFOLD_ASSIGN_OR_RETURN(const int64_t rows, directory.Integer(Tag::kRowsPerStrip, 0));
    page.tile_width = page.width;
    page.tile_height = rows == 0 ? page.height : std::min(rows, page.height);
  }
  if (std::min({page.width, page.height, page.samples, page.tile_width, page.tile_height}) == 0) {
    return BadTiff("a page or its tiles have no pixels");
  }
  if (page.samples > kMaxSamples) return BadTiff("a pixel has too many samples");
  return absl::OkStatus();
}

absl::Status ReadEncoding(HeaderReader& reader, const TiffDirectory& directory, PageFormat& page) {
  TENFOLD_ASSIGN_OR_RETURN(const auto bits, directory.Integers(Tag::kBitsPerSample));
  TENFOLD_ASSIGN_OR_RETURN(const auto formats, directory.Integers(Tag::kSampleFormat));
  const auto differs = [&](std::span<const uint32_t> values) {
    values = values.first(std::min<size_t>(values.size(), page.samples));
    return std::ranges::adjacent_find(values, std::not_equal_to()) != values.end();
  };
  if (!bits.empty()) page.bits = bits[0];
  if (!formats.empty()) page.sample_format = formats[0];
  if (differs(bits) || differs(formats)) page.bits = 0;
  TENFOLD_ASSIGN_OR_RETURN(page.photometric, directory.Integer(Tag::kPhotometric, 1));
  TENFOLD_ASSIGN_OR_RETURN(page.compression, directory.Integer(Tag::kCompression, 1));
  if (page.compression != PageFormat::kUncompressed && page.compression != PageFormat::kJpeg &&
      page.compression != PageFormat::kWebp) {
    TENFOLD_ASSIGN_OR_RETURN(page.predictor, directory.Integer(Tag::kPredictor, 1));
  }
  TENFOLD_ASSIGN_OR_RETURN(const int64_t fill_order, directory.Integer(Tag::kFillOrder, 1));
  page.reverses_bits = fill_order == 2 && page.compression != PageFormat::kJpeg;
  page.big_endian = directory.next().big_endian;
  for (const Tag tag : {Tag::kT4Options, Tag::kT6Options, Tag::kExtraSamples,
                        Tag::kYCbCrSubsampling, Tag::kLercParameters}) {
    TENFOLD_ASSIGN_OR_RETURN(std::vector<uint32_t> values, directory.Integers(tag));
    if (!values.empty()) page.codec_fields.emplace_back(tag, std::move(values));
  }
  if (const TiffField* tables = directory.Find(Tag::kJpegTables)) {
    if (tables->bytes.size > 64 << 10) return BadTiff("its JPEG tables are too long");
    TENFOLD_ASSIGN_OR_RETURN(page.jpeg_tables, reader.Read(tables->bytes));
  }
  return absl::OkStatus();
}

// Some writers put the places of tiles under the tags for strips.
absl::StatusOr<TiffField> ReadTileTable(HeaderReader& reader, const TiffDirectory& directory,
                                        const PageFormat& page, Tag for_tiles, Tag for_strips) {
  const TiffField* found = directory.Find(for_tiles);
  if (found == nullptr) found = directory.Find(for_strips);
  const int64_t tiles =
      SaturatingMultiply(SaturatingMultiply(page.tiles_across(), page.tiles_down()),
                         page.is_planar ? page.samples : 1);
  if (found == nullptr || !found->is_integer() || found->count() < static_cast<uint64_t>(tiles)) {
    return BadTiff(absl::StrCat("a page does not say where all its ", tiles,
                                page.is_tiled ? " tiles are" : " strips are"));
  }
  TiffField table = *found;
  TENFOLD_RETURN_IF_ERROR(reader.HoldIfRoom(table.bytes));
  return table;
}

// Pages share a format with the one before if they can.
absl::Status AddPage(HeaderReader& reader, const TiffDirectory& directory, TiffPages& pages) {
  TiffPage page;
  TENFOLD_ASSIGN_OR_RETURN(page.kind, KindOfPage(directory));
  if (page.kind != TiffPage::Kind::kOverview) {
    PageFormat read;
    TENFOLD_RETURN_IF_ERROR(ReadGeometry(directory, read));
    TENFOLD_RETURN_IF_ERROR(ReadEncoding(reader, directory, read));
    TENFOLD_ASSIGN_OR_RETURN(page.offsets, ReadTileTable(reader, directory, read, Tag::kTileOffsets,
                                                         Tag::kStripOffsets));
    TENFOLD_ASSIGN_OR_RETURN(
        page.byte_counts,
        ReadTileTable(reader, directory, read, Tag::kTileByteCounts, Tag::kStripByteCounts));
    if (const TiffField* text = directory.Find(Tag::kImageDescription)) {
      page.description = text->bytes;
    }
    if (!pages.all.empty()) page.format = pages.all.back().format;
    if (page.format == nullptr || *page.format != read) {
      pages.held_bytes += int64_t{sizeof(read)} + std::ssize(read.jpeg_tables);
      for (const auto& field : read.codec_fields) pages.held_bytes += 4 * std::ssize(field.second);
      page.format = std::make_shared<const PageFormat>(std::move(read));
    }
  }
  pages.held_bytes += sizeof(page);
  pages.all.push_back(std::move(page));
  return absl::OkStatus();
}

// Sets `raster` in each page, as they are read. A page without raster tags joins the page
// before, since writers of stacks often give them once.
class RasterTracker {
 public:
  absl::Status Add(HeaderReader& reader, const TiffDirectory& directory, uint64_t offset,
                   std::vector<TiffPage>& pages) {
    TiffPage& page = pages.back();
    if (page.kind == TiffPage::Kind::kMask && raster_ != 0) {
      pages[last_data_].raster = pages[last_data_].directory;
      raster_ = 0;
    }
    if (page.kind != TiffPage::Kind::kData) return absl::OkStatus();
    size_t tags = 0;
    for (const Tag tag : kRasterTags) {
      const TiffField* field = directory.Find(tag);
      if (field == nullptr) continue;
      const auto size = static_cast<int64_t>(std::min<uint64_t>(field->bytes.size, 16 << 20));
      TENFOLD_RETURN_IF_ERROR(reader.Take(size));
      TENFOLD_ASSIGN_OR_RETURN(const std::string_view bytes, reader.Read(field->bytes));
      tags = absl::HashOf(tags, tag, std::hash<std::string_view>()(bytes));
    }
    if (raster_ == 0 || (tags != 0 && tags != tags_)) {
      raster_ = offset;
      tags_ = tags;
    }
    page.raster = raster_;
    page.directory = offset;
    last_data_ = pages.size() - 1;
    return absl::OkStatus();
  }

 private:
  uint64_t raster_ = 0;  // 0 if the next page starts another.
  size_t tags_ = 0;      // A hash.
  size_t last_data_ = 0;
};

}  // namespace

absl::StatusOr<DType> PageFormat::Check() const {
  TENFOLD_RETURN_IF_ERROR(CheckTiffCompression(compression));
  TENFOLD_ASSIGN_OR_RETURN(const DType dtype, SampleType(*this));
  if (depth != 1) return format::Unsupported("a TIFF page with depth (ImageDepth)");
  if (IsSubsampled(*this) && (compression != kJpeg || is_planar)) {
    return format::Unsupported("subsampled YCbCr, other than in interleaved JPEG,");
  }
  const bool is_word = bits >= 8 && bits <= 64 && std::has_single_bit<uint64_t>(bits);
  if (predictor != kNoPredictor && !(predictor == kHorizontal && is_word) &&
      !(predictor == kFloatingPoint && sample_format == kFloat)) {
    return format::Unsupported(
        absl::StrCat("the TIFF predictor ", predictor, " for these samples of ", bits, " bits"));
  }
  // Uncompressed strips are read by rows.
  const int64_t rows = compression == kUncompressed && !is_tiled ? 1 : tile_height;
  if (SaturatingMultiply(row_elements() * SizeOf(dtype), rows) > codec::kMaxChunkBytes) {
    return format::Unsupported(
        absl::StrCat("a tile or strip of over ", codec::kMaxChunkBytes, " bytes"));
  }
  return dtype;
}

absl::StatusOr<TiffPages> ReadTiffPages(HeaderReader& reader) {
  TiffPages pages;
  absl::flat_hash_set<uint64_t> visited;
  RasterTracker rasters;
  TENFOLD_ASSIGN_OR_RETURN(TiffDirectory::Link link, TiffDirectory::FirstLink(reader));
  while (link.offset != 0) {
    if (!visited.insert(link.offset).second) return BadTiff("its pages form a loop");
    if (visited.size() > kMaxPages || pages.held_bytes > kMaxPageBytes) {
      return format::Unsupported(
          absl::StrCat("a TIFF of over ", kMaxPages, " pages, or 64 MiB of their tags,"));
    }
    TENFOLD_ASSIGN_OR_RETURN(const TiffDirectory directory, TiffDirectory::Read(reader, link));
    const int64_t held_before = pages.held_bytes;
    TENFOLD_RETURN_IF_ERROR(AddPage(reader, directory, pages));
    TENFOLD_RETURN_IF_ERROR(reader.Take(2 * (pages.held_bytes - held_before)));
    TENFOLD_RETURN_IF_ERROR(rasters.Add(reader, directory, link.offset, pages.all));
    if (pages.first_data.offset == 0 && pages.all.back().kind == TiffPage::Kind::kData) {
      pages.first_data = link;
    }
    link = directory.next();
  }
  if (pages.first_data.offset == 0) {
    return format::Unsupported("a TIFF whose pages are all previews, as in a camera's raw file,");
  }
  // Zeiss's LSM and Hamamatsu's NDPI go on past 4 GiB, with offsets that have lost their high bits.
  if (!pages.first_data.is_bigtiff && pages.all.size() > 1 &&
      reader.file().size() > int64_t{1} << 32) {
    return format::Unsupported("a TIFF of several pages and over 4 GiB that is no BigTIFF");
  }
  pages.held_bytes += reader.table_bytes();
  return pages;
}

}  // namespace tenfold::image
