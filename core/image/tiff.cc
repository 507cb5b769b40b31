#include "tenfold/core/image/tiff.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/image/dimension_names.h"
#include "tenfold/core/image/geotiff.h"
#include "tenfold/core/image/tiff_chunks.h"

namespace tenfold::image {
namespace {

// Pages may share the values of their tags, so a small file could ask for any amount of reading.
uint64_t MostHeaderBytes(int64_t file_bytes) {
  return std::min<int64_t>(1 + file_bytes / (64 << 10), 128) << 20;
}

// Names that a file gives its images are often its own, which would keep files from being joined.
std::string NameOfSeries(size_t index) {
  return index == 0 ? "image" : absl::StrCat("image_", index);
}

// Where this file's planes lie along an axis of their image. It puts joined files in order.
absl::StatusOr<format::Variable> IndexCoordinate(const std::string& axis,
                                                 const std::vector<int64_t>& indices) {
  Tensor values(DType::kInt64, indices.size() == 1 ? Dims() : Dims{std::ssize(indices)});
  std::ranges::copy(indices, values.mutable_values<int64_t>().begin());
  format::StoredVariable stored{.dtype = DType::kInt64, .name = axis};
  if (indices.size() > 1) stored.dims = {axis};
  stored.read_as = [&](DType /*dtype*/) { return Array(values.view()); };
  return format::MakeVariable(stored, false);
}

class TiffFile final : public format::Container {
 public:
  explicit TiffFile(format::StoredFile file) : file_(std::move(file)) {}

  absl::Status ReadHeader(const TakeMemory& take) {
    const ByteSource& bytes = *file_.object.bytes;
    HeaderReader reader(bytes, MostHeaderBytes(bytes.size()), take);
    TENFOLD_ASSIGN_OR_RETURN(TiffPages pages, ReadTiffPages(reader));
    pages_ = std::make_shared<const TiffPages>(std::move(pages));
    TENFOLD_ASSIGN_OR_RETURN(const auto first, TiffDirectory::Read(reader, pages_->first_data));
    TENFOLD_ASSIGN_OR_RETURN(series_,
                             FindSeries(reader, *pages_, first, format::BaseName(file_.key)));
    for (size_t index = 0; index < series_.size(); ++index) {
      TENFOLD_RETURN_IF_ERROR(ReadRaster(reader, index));
    }
    for (const auto& entry : series_[0].indices) {
      if (entry.second.size() > 1) continue;
      format::Json& scalars = series_[0].attrs["coordinates"];
      scalars = scalars.is_string() ? format::TextOf(scalars) + " " + entry.first : entry.first;
    }
    TENFOLD_ASSIGN_OR_RETURN(const std::string date, first.Text(Tag::kDateTime));
    if (!date.empty()) AddAttribute(series_[0].attrs, "DateTime", date);

    held_bytes_ = pages_->held_bytes;
    DimensionNames names;
    for (size_t index = 0; index < series_.size(); ++index) {
      TiffSeries& series = series_[index];
      for (TiffAxis& axis : series.axes) axis.name = names.For(axis.name, axis.extent, index);
      held_bytes_ +=
          1024 + 4 * std::ssize(series.pages) + 8 * std::ssize(format::DumpJson(series.attrs));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
    format::Listing listing;
    for (size_t index = 0; index < series_.size(); ++index) {
      listing.entries.push_back({NameOfSeries(index)});
    }
    for (const auto& entry : raster_coordinates_) listing.entries.push_back({entry.first, true});
    for (const auto& entry : series_[0].indices) listing.entries.push_back({entry.first, true});
    std::ranges::sort(listing.entries, {}, &format::Listing::Entry::name);
    return listing;
  }

  [[nodiscard]] absl::StatusOr<format::Variable> Open(std::string_view name,
                                                      std::optional<bool> decode) const override {
    const std::string key(name);
    if (raster_coordinates_.contains(key)) {
      return rasters_.at(raster_coordinates_.at(key)).tags.Coordinate(name);
    }
    if (series_[0].indices.contains(key)) return IndexCoordinate(key, series_[0].indices.at(key));
    size_t index = 0;
    if (name.starts_with("image_")) {
      std::ignore = absl::SimpleAtoi(std::string(name.substr(name.find('_') + 1)), &index);
    }
    if (index >= series_.size() || name != NameOfSeries(index)) return format::NoSuchArray(name);
    return format::About(format::DescribeArray(name, file_.key), OpenSeries(index, decode));
  }

  [[nodiscard]] format::SharedContainer Reopened(const Store::Object& object) const override {
    const auto copy = std::make_shared<TiffFile>(*this);
    copy->file_.object = object;
    return copy;
  }

  [[nodiscard]] int64_t held_bytes() const override { return held_bytes_; }

 private:
  struct Raster {
    GeoTags tags;
    std::optional<TiffSeries> mask;
  };

  // A page's mask comes before the next page of data.
  [[nodiscard]] std::optional<TiffSeries> MaskOf(uint32_t data) const {
    const PageFormat& page = *pages_->all[data].format;
    for (uint32_t at = data + 1; at < pages_->all.size(); ++at) {
      const TiffPage& one = pages_->all[at];
      if (one.kind == TiffPage::Kind::kData) break;
      if (one.kind == TiffPage::Kind::kMask && one.format->width == page.width &&
          one.format->height == page.height && one.format->samples == 1) {
        return SeriesOf(*pages_, {at}, {});
      }
    }
    return std::nullopt;
  }

  // A page with GeoTIFF's or GDAL's tags, or with a mask, is read as GDAL reads it.
  absl::Status ReadRaster(HeaderReader& reader, size_t index) {
    TiffSeries& series = series_[index];
    const TiffPage& page = pages_->all[series.pages[0]];
    TiffDirectory::Link link = pages_->first_data;
    link.offset = page.directory;
    TENFOLD_ASSIGN_OR_RETURN(const auto directory, TiffDirectory::Read(reader, link));
    std::optional<TiffSeries> mask = MaskOf(series.pages[0]);
    if (!mask && !GeoTags::AreIn(directory)) return absl::OkStatus();
    TENFOLD_RETURN_IF_ERROR(reader.Take(2048 + 256 * page.format->samples));
    TENFOLD_ASSIGN_OR_RETURN(GeoTags tags, GeoTags::Read(directory, *page.format));
    const bool has_first_grid =
        index == 0 || (rasters_.contains(0) && tags.HasGridOf(rasters_.at(0).tags));
    const std::string suffix = has_first_grid ? "" : absl::StrCat("_", index);
    tags.NameCoordinates(suffix);
    for (const std::string& name : tags.CoordinateNames()) raster_coordinates_.emplace(name, index);

    std::vector<TiffAxis> across = series.axes;
    std::erase_if(across, [](const TiffAxis& axis) { return axis.role != TiffAxis::Role::kPage; });
    series.axes = SeriesOf(*pages_, series.pages, std::move(across)).axes;
    for (TiffAxis& axis : series.axes) {
      if (axis.role == TiffAxis::Role::kSample) axis.name = "band";
      if (axis.role != TiffAxis::Role::kPage) axis.name += suffix;
    }
    series.attrs.update(tags.attrs());
    if (mask || tags.has_alpha()) series.attrs["mask"] = mask ? "per_dataset" : "alpha";
    rasters_.emplace(index, Raster{std::move(tags), std::move(mask)});
    return absl::OkStatus();
  }

  [[nodiscard]] absl::StatusOr<format::Variable> OpenSeries(size_t index,
                                                            std::optional<bool> decode) const {
    const TiffSeries& series = series_[index];
    const std::string name = NameOfSeries(index);
    const auto raster = rasters_.find(index);
    const GeoTags* geo = raster != rasters_.end() ? &raster->second.tags : nullptr;
    TENFOLD_ASSIGN_OR_RETURN(
        TiffPixels pixels,
        OpenTiffPixels(file_, name, pages_, series, geo != nullptr ? geo->nodata() : std::nullopt));
    // A raster's bands come before its rows, however they are stored.
    Dims order(series.axes.size());
    std::iota(order.begin(), order.end(), 0);
    if (geo != nullptr && series.axes.back().role == TiffAxis::Role::kSample) {
      std::rotate(order.end() - 3, order.end() - 1, order.end());
      TENFOLD_ASSIGN_OR_RETURN(pixels.array,
                               ApplyViews(pixels.array, std::array<View, 1>{TransposeView{order}}));
    }
    format::StoredVariable stored{.dtype = pixels.array.dtype(),
                                  .attrs = series.attrs,
                                  .read_as = [&](DType /*dtype*/) { return pixels.array; },
                                  .name = name};
    for (const int64_t axis : order) {
      stored.dims.push_back(series.axes[axis].name);
      if (!pixels.chunks.empty()) stored.chunks.push_back(pixels.chunks[axis]);
    }
    TENFOLD_ASSIGN_OR_RETURN(format::Variable variable, format::MakeVariable(stored, decode));
    if (geo == nullptr || decode == false) return variable;
    TENFOLD_ASSIGN_OR_RETURN(variable.array, geo->UnpackEachBand(variable.array));
    if (const std::optional<TiffSeries>& mask = raster->second.mask) {
      TENFOLD_ASSIGN_OR_RETURN(const TiffPixels valid,
                               OpenTiffPixels(file_, "mask", pages_, *mask, std::nullopt));
      TENFOLD_ASSIGN_OR_RETURN(
          const Array invalid,
          ApplyStep("equal", std::array{valid.array, Array::Number(int64_t{0})}, {}, "decode"));
      TENFOLD_ASSIGN_OR_RETURN(variable.array, WithMask(variable.array, invalid, "decode"));
    } else if (geo->has_alpha()) {
      TENFOLD_ASSIGN_OR_RETURN(const Array transparent, geo->Transparent(pixels.array));
      TENFOLD_ASSIGN_OR_RETURN(variable.array, WithMask(variable.array, transparent, "decode"));
    }
    return variable;
  }

  format::StoredFile file_;
  std::shared_ptr<const TiffPages> pages_;
  std::vector<TiffSeries> series_;
  std::map<size_t, Raster> rasters_;  // By the index of their series.
  std::map<std::string, size_t> raster_coordinates_;
  int64_t held_bytes_ = 0;
};

}  // namespace

absl::StatusOr<format::SharedContainer> OpenTiff(format::StoredFile file, const TakeMemory& take) {
  auto container = std::make_shared<TiffFile>(std::move(file));
  TENFOLD_RETURN_IF_ERROR(container->ReadHeader(take));
  return container;
}

}  // namespace tenfold::image
