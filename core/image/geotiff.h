// What GeoTIFF's tags and GDAL's add to a page: where its pixels lie, and what their values mean.
// Immutable and thread-safe.
#pragma once

#include <array>
#include <optional>

#include "tenfold/core/format/container.h"
#include "tenfold/core/format/json.h"
#include "tenfold/core/image/tiff_page.h"

namespace tenfold::image {

class GeoTags {
 public:
  // Whether the page has any such tag.
  static bool AreIn(const TiffDirectory& directory);
  static absl::StatusOr<GeoTags> Read(const TiffDirectory& directory, const PageFormat& page);

  // Whether the same pixels of both are at the same places, and can share coordinates.
  [[nodiscard]] bool HasGridOf(const GeoTags& other) const;
  // Puts `suffix` after the names of its coordinates. Call it once, before it is shared.
  void NameCoordinates(std::string suffix);

  // With CF's attributes for missing values, for packing that all bands share, and for coordinates.
  [[nodiscard]] const format::Json& attrs() const { return attrs_; }
  [[nodiscard]] const std::optional<Scalar>& nodata() const { return nodata_; }

  // Applies scales and offsets that differ between bands. `bands` ends with (band, y, x).
  [[nodiscard]] absl::StatusOr<Array> UnpackEachBand(Array bands) const;

  // As in GDAL, the last of two or four bands may be alpha, which then marks what is missing.
  [[nodiscard]] bool has_alpha() const { return has_alpha_; }
  // True for the other bands of a transparent pixel. `stored` ends with (band, y, x).
  [[nodiscard]] absl::StatusOr<Array> Transparent(const Array& stored) const;

  [[nodiscard]] std::vector<std::string> CoordinateNames() const;
  // Precondition: it is one of those.
  [[nodiscard]] absl::StatusOr<format::Variable> Coordinate(std::string_view name) const;

 private:
  absl::Status ReadPlace(const TiffDirectory& directory);
  absl::Status ReadNodata(const TiffDirectory& directory, const PageFormat& page);
  absl::Status ReadMetadata(const TiffDirectory& directory);
  [[nodiscard]] bool is_rotated() const;
  [[nodiscard]] format::Json AttributesOfAxis(bool is_x) const;

  int64_t width_ = 0;
  int64_t height_ = 0;
  int64_t bands_ = 1;
  // As rasterio has it: the corner of pixel (row, column) is at x = t[0] * column + t[1] * row +
  // t[2] and y = t[3] * column + t[4] * row + t[5].
  std::optional<std::array<double, 6>> transform_;
  std::optional<int64_t> epsg_;
  std::string suffix_;
  bool has_alpha_ = false;
  bool is_in_degrees_ = false;
  bool is_in_metres_ = false;
  std::optional<Scalar> nodata_;
  std::vector<double> scales_;  // These two are empty unless they differ between bands.
  std::vector<double> offsets_;
  format::Json attrs_ = format::Json::object();
};

}  // namespace tenfold::image
