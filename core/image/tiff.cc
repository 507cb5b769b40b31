#include "tenfold/core/image/tiff.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/image/dimension_names.h"
#include "tenfold/core/image/geotiff.h"
#include "tenfold/core/image/tiff_chunks.h"

namespace tenfold::image {
namespace {

constexpr uint64_t kMaxTiffHeaderBytes = 128 << 20;

// Names that a file gives its images are often its own, which would keep files from being joined.
std::string NameOfSeries(size_t index) {
  return index == 0 ? "image" : absl::StrCat("image_", index);
}

class TiffFile final : public format::Container {
 public:
  explicit TiffFile(format::StoredFile file) : file_(std::move(file)) {}

  absl::Status ReadHeader() {
    HeaderReader reader(*file_.object.bytes, kMaxTiffHeaderBytes);
    TENFOLD_ASSIGN_OR_RETURN(TiffPages pages, ReadTiffPages(reader));
    pages_ = std::make_shared<const TiffPages>(std::move(pages));
    TENFOLD_ASSIGN_OR_RETURN(const auto first, TiffDirectory::Read(reader, pages_->first_data));
    TENFOLD_ASSIGN_OR_RETURN(series_, FindSeries(reader, *pages_, first));
    TENFOLD_RETURN_IF_ERROR(ReadRaster(first));
    TENFOLD_ASSIGN_OR_RETURN(const std::string date, first.Text(Tag::kDateTime));
    if (!date.empty()) AddAttribute(series_[0].attrs, "DateTime", date);

    held_bytes_ = pages_->held_bytes;
    DimensionNames names;
    for (size_t index = 0; index < series_.size(); ++index) {
      TiffSeries& series = series_[index];
      for (TiffAxis& axis : series.axes) axis.name = names.For(axis.name, axis.extent, index);
      held_bytes_ +=
          512 + 4 * std::ssize(series.pages) + 8 * std::ssize(format::DumpJson(series.attrs));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] absl::StatusOr<format::Listing> List() const override {
    format::Listing listing;
    for (size_t index = 0; index < series_.size(); ++index) {
      listing.entries.push_back({NameOfSeries(index)});
    }
    for (std::string& name : CoordinateNames()) listing.entries.push_back({std::move(name), true});
    std::ranges::sort(listing.entries, {}, &format::Listing::Entry::name);
    return listing;
  }

  [[nodiscard]] absl::StatusOr<format::Variable> Open(std::string_view name,
                                                      std::optional<bool> decode) const override {
    if (geo_ && std::ranges::count(CoordinateNames(), name) != 0) return geo_->Coordinate(name);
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
  [[nodiscard]] std::vector<std::string> CoordinateNames() const {
    return geo_ ? geo_->CoordinateNames() : std::vector<std::string>();
  }

  // A page with GeoTIFF's or GDAL's tags, or with a mask, is read as GDAL reads it.
  absl::Status ReadRaster(const TiffDirectory& first) {
    TiffSeries& series = series_[0];
    const PageFormat& page = *pages_->all[series.pages[0]].format;
    const auto mask = std::ranges::find_if(pages_->all, [&](const TiffPage& one) {
      return one.kind == TiffPage::Kind::kMask && one.format->width == page.width &&
             one.format->height == page.height && one.format->samples == 1;
    });
    if (mask != pages_->all.end() && series.pages.size() == 1) {
      mask_ = SeriesOf(*pages_, {static_cast<uint32_t>(mask - pages_->all.begin())}, {});
    }
    if (!mask_ && !GeoTags::AreIn(first)) return absl::OkStatus();
    TENFOLD_ASSIGN_OR_RETURN(geo_, GeoTags::Read(first, page));
    std::vector<TiffAxis> across = series.axes;
    std::erase_if(across, [](const TiffAxis& axis) { return axis.role != TiffAxis::Role::kPage; });
    series.axes = SeriesOf(*pages_, series.pages, std::move(across)).axes;
    for (TiffAxis& axis : series.axes) {
      if (axis.role == TiffAxis::Role::kSample) axis.name = "band";
    }
    series.attrs.update(geo_->attrs());
    if (mask_) series.attrs["mask"] = "per_dataset";
    return absl::OkStatus();
  }

  [[nodiscard]] absl::StatusOr<format::Variable> OpenSeries(size_t index,
                                                            std::optional<bool> decode) const {
    const TiffSeries& series = series_[index];
    const std::string name = NameOfSeries(index);
    const GeoTags* geo = index == 0 && geo_ ? &*geo_ : nullptr;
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
    if (mask_) {
      TENFOLD_ASSIGN_OR_RETURN(const TiffPixels valid,
                               OpenTiffPixels(file_, "mask", pages_, *mask_, std::nullopt));
      TENFOLD_ASSIGN_OR_RETURN(
          const Array invalid,
          ApplyStep("equal", std::array{valid.array, Array::Number(int64_t{0})}, {}, "decode"));
      TENFOLD_ASSIGN_OR_RETURN(variable.array, WithMask(variable.array, invalid, "decode"));
    }
    return variable;
  }

  format::StoredFile file_;
  std::shared_ptr<const TiffPages> pages_;
  std::vector<TiffSeries> series_;
  std::optional<GeoTags> geo_;  // These two belong to the first series.
  std::optional<TiffSeries> mask_;
  int64_t held_bytes_ = 0;
};

}  // namespace

absl::StatusOr<format::SharedContainer> OpenTiff(format::StoredFile file) {
  auto container = std::make_shared<TiffFile>(std::move(file));
  TENFOLD_RETURN_IF_ERROR(container->ReadHeader());
  return container;
}

}  // namespace tenfold::image
