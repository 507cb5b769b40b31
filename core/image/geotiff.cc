#include "tenfold/core/image/geotiff.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <pugixml.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/image/tiff_series.h"

namespace tenfold::image {
namespace {

// GeoTIFF's keys, and the values of theirs that matter here.
constexpr uint32_t kModelTypeKey = 1024;
constexpr uint32_t kRasterTypeKey = 1025;
constexpr uint32_t kGeographicCrsKey = 2048;
constexpr uint32_t kAngularUnitsKey = 2054;
constexpr uint32_t kProjectedCrsKey = 3072;
constexpr uint32_t kLinearUnitsKey = 3076;
constexpr uint32_t kGeographicModel = 2;
constexpr uint32_t kPixelIsPoint = 2;
constexpr uint32_t kMetre = 9001;
constexpr uint32_t kDegree = 9102;
constexpr uint32_t kUserDefined = 32767;
// Values of ExtraSamples.
constexpr uint32_t kAssociatedAlpha = 1;
constexpr uint32_t kUnassociatedAlpha = 2;

// first + i * step. It is computed as it is read, since a header can claim any length.
class EvenlySpaced final : public ChunkedArray {
 public:
  EvenlySpaced(int64_t count, double first, double step)
      : ChunkedArray(DType::kFloat64, {count}, {std::min<int64_t>(count, 1 << 16)}),
        first_(first),
        step_(step) {}

  [[nodiscard]] std::vector<PendingChunk> Fetch(std::span<const Dims> positions) const override {
    std::vector<PendingChunk> pending;
    for (const Dims& position : positions) {
      pending.push_back({[this, start = position[0] * chunk_shape()[0]] {
        Tensor chunk(DType::kFloat64, chunk_shape());
        int64_t index = start;
        for (double& value : chunk.mutable_values<double>()) {
          value = first_ + static_cast<double>(index++) * step_;
        }
        return chunk.view();
      }});
    }
    return pending;
  }
  [[nodiscard]] int64_t decoding_bytes() const override { return 0; }

 private:
  double first_;
  double step_;
};

Array Ramp(int64_t count, double first, double step) {
  return Array(std::make_shared<const EvenlySpaced>(count, first, step));
}

absl::StatusOr<Array> Combine(std::string_view function, const Array& a, const Array& b) {
  return ApplyStep(function, std::array{a, b}, std::nullopt, "decode");
}

// The keys whose values are in the directory itself, which starts with four words of header.
absl::StatusOr<std::map<uint32_t, uint32_t>> ReadGeoKeys(const TiffDirectory& directory) {
  TENFOLD_ASSIGN_OR_RETURN(const auto words, directory.Integers(Tag::kGeoKeyDirectory));
  std::map<uint32_t, uint32_t> keys;
  for (size_t at = 4; at + 4 <= words.size(); at += 4) {
    if (words[at + 1] == 0) keys[words[at]] = words[at + 3];
  }
  return keys;
}

template <typename T>
bool AllEqual(const std::vector<T>& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

}  // namespace

bool GeoTags::AreIn(const TiffDirectory& directory) {
  return std::ranges::any_of(kRasterTags, [&](Tag tag) { return directory.Find(tag) != nullptr; });
}

absl::StatusOr<GeoTags> GeoTags::Read(const TiffDirectory& directory, const PageFormat& page) {
  GeoTags tags;
  tags.width_ = page.width;
  tags.height_ = page.height;
  tags.bands_ = page.samples;
  TENFOLD_RETURN_IF_ERROR(tags.ReadMetadata(directory));
  TENFOLD_RETURN_IF_ERROR(tags.ReadNodata(directory, page));
  TENFOLD_RETURN_IF_ERROR(tags.ReadPlace(directory));
  TENFOLD_ASSIGN_OR_RETURN(const auto extras, directory.Integers(Tag::kExtraSamples));
  tags.has_alpha_ = !tags.nodata_ && (page.samples == 2 || page.samples == 4) &&
                    page.sample_format == PageFormat::kUnsigned && page.bits > 1 &&
                    page.bits <= 16 && !extras.empty() &&
                    (extras.back() == kAssociatedAlpha || extras.back() == kUnassociatedAlpha);
  return tags;
}

bool GeoTags::HasGridOf(const GeoTags& other) const {
  return width_ == other.width_ && height_ == other.height_ && bands_ == other.bands_ &&
         transform_ == other.transform_ && epsg_ == other.epsg_;
}

void GeoTags::NameCoordinates(std::string suffix) {
  suffix_ = std::move(suffix);
  std::vector<std::string> auxiliaries;
  if (is_rotated()) auxiliaries = {"xc" + suffix_, "yc" + suffix_};
  if (epsg_) auxiliaries.push_back("epsg" + suffix_);
  if (!auxiliaries.empty()) attrs_["coordinates"] = absl::StrJoin(auxiliaries, " ");
}

absl::Status GeoTags::ReadPlace(const TiffDirectory& directory) {
  TENFOLD_ASSIGN_OR_RETURN(auto keys, ReadGeoKeys(directory));
  const bool is_geographic = keys[kModelTypeKey] == kGeographicModel;
  const uint32_t code = keys[is_geographic ? kGeographicCrsKey : kProjectedCrsKey];
  if (code != 0 && code != kUserDefined) {
    epsg_ = code;
    attrs_["crs"] = absl::StrCat("EPSG:", code);
  }
  is_in_degrees_ =
      is_geographic && keys.emplace(kAngularUnitsKey, kDegree).first->second == kDegree;
  is_in_metres_ = !is_geographic && keys[kLinearUnitsKey] == kMetre;

  TENFOLD_ASSIGN_OR_RETURN(const auto scale, directory.Doubles(Tag::kModelPixelScale));
  TENFOLD_ASSIGN_OR_RETURN(const auto tie, directory.Doubles(Tag::kModelTiepoint));
  TENFOLD_ASSIGN_OR_RETURN(const auto matrix, directory.Doubles(Tag::kModelTransformation));
  std::array<double, 6> t{};
  if (scale.size() >= 2 && scale[0] != 0 && scale[1] != 0 && tie.size() >= 6) {
    const double down = -std::abs(scale[1]);  // As GDAL, since writers get its sign wrong.
    t = {scale[0], 0, tie[3] - tie[0] * scale[0], 0, down, tie[4] - tie[1] * down};
  } else if (matrix.size() == 16) {
    t = {matrix[0], matrix[1], matrix[3], matrix[4], matrix[5], matrix[7]};
  } else {
    return absl::OkStatus();
  }
  if (keys[kRasterTypeKey] == kPixelIsPoint) {
    t[2] -= t[0] / 2 + t[1] / 2;
    t[5] -= t[3] / 2 + t[4] / 2;
  }
  if (!std::ranges::all_of(t, [](double term) { return std::isfinite(term); })) {
    return BadTiff("its geotransform is not finite");
  }
  transform_ = t;
  attrs_["transform"] = t;
  return absl::OkStatus();
}

absl::Status GeoTags::ReadNodata(const TiffDirectory& directory, const PageFormat& page) {
  TENFOLD_ASSIGN_OR_RETURN(std::string text, directory.Text(Tag::kGdalNodata));
  absl::StripAsciiWhitespace(&text);
  if (text.empty()) return absl::OkStatus();
  std::ranges::replace(text, ',', '.');  // Some writers follow their locale.
  // Microsoft's C library prints NaN and infinity so.
  if (text.find("#QNAN") != std::string::npos || text.find("#IND") != std::string::npos)
    text = "nan";
  if (text.find("#INF") != std::string::npos) text = text[0] == '-' ? "-inf" : "inf";
  nodata_ = format::NumberOf(text);
  if (uint64_t large = 0; absl::SimpleAtoi(text, &large) && large > INT64_MAX) nodata_ = large;
  if (!nodata_) return BadTiff("its GDAL_NODATA, " + Quoted(text) + ", is no number");
  attrs_["_FillValue"] = format::JsonOf(*nodata_);
  // ArcGIS and others fill with the greatest float32, and print it with too few digits.
  constexpr double kGreatest = std::numeric_limits<float>::max();
  const double given = ToDouble(*nodata_);
  if (page.sample_format == PageFormat::kFloat && page.bits == 32 && std::abs(given) > 3.40281e38 &&
      std::abs(given) < 3.4028234e38) {
    attrs_["missing_value"] = std::copysign(kGreatest, given);
  }
  return absl::OkStatus();
}

absl::Status GeoTags::ReadMetadata(const TiffDirectory& directory) {
  TENFOLD_ASSIGN_OR_RETURN(std::string xml, directory.Text(Tag::kGdalMetadata));
  if (xml.empty()) return absl::OkStatus();
  pugi::xml_document document;
  if (!document.load_buffer_inplace(xml.data(), xml.size(), pugi::parse_default,
                                    pugi::encoding_utf8)) {
    return BadTiff("its GDAL_METADATA, which may hold a scale, is not XML");
  }
  std::vector<double> scales(bands_, 1);
  std::vector<double> offsets(bands_, 0);
  std::vector<std::string> names(bands_);
  std::vector<std::string> units(bands_);
  for (const pugi::xml_node& item : document.child("GDALMetadata").children("Item")) {
    const std::string text = item.child_value();
    const std::string_view role = item.attribute("role").value();
    const int64_t band = item.attribute("sample").as_llong(-1);
    if (band < 0 && item.attribute("domain").empty()) {
      AddAttribute(attrs_, item.attribute("name").value(), text);
    }
    if (band < 0 || band >= bands_) continue;
    if (role == "description") names[band] = text;
    if (role == "unittype") units[band] = text;
    if (role != "scale" && role != "offset") continue;
    double& number = (role == "scale" ? scales : offsets)[band];
    if (!absl::SimpleAtod(text, &number) || !std::isfinite(number)) {
      return BadTiff("a band's scale or offset, " + Quoted(text) + ", is no number");
    }
  }
  if (!names[0].empty() || !AllEqual(names)) {
    attrs_["long_name"] = bands_ == 1 ? format::Json(names[0]) : format::Json(names);
  }
  if (!units[0].empty() && AllEqual(units)) attrs_["units"] = units[0];
  if (!AllEqual(scales) || !AllEqual(offsets)) {
    attrs_["scales"] = scales_ = std::move(scales);
    attrs_["offsets"] = offsets_ = std::move(offsets);
  } else if (scales[0] != 1 || offsets[0] != 0) {
    attrs_["scale_factor"] = scales[0];
    attrs_["add_offset"] = offsets[0];
  }
  return absl::OkStatus();
}

absl::StatusOr<Array> GeoTags::UnpackEachBand(Array bands) const {
  if (scales_.empty()) return bands;
  const auto by_band = [&](const std::vector<double>& numbers) {
    Tensor column(DType::kFloat64, {bands_, 1, 1});
    std::ranges::copy(numbers, column.mutable_values<double>().begin());
    return Array(column.view());
  };
  TENFOLD_ASSIGN_OR_RETURN(bands, Combine("multiply", bands, by_band(scales_)));
  return Combine("add", bands, by_band(offsets_));
}

absl::StatusOr<Array> GeoTags::Transparent(const Array& stored) const {
  SliceView last_band;
  last_band.ranges.resize(stored.shape().size() - 2);
  last_band.ranges.back().start = bands_ - 1;
  TENFOLD_ASSIGN_OR_RETURN(const Array alpha, ApplyViews(stored, std::array<View, 1>{last_band}));
  // No alpha is below 0, so the alpha band itself stays whole.
  Tensor least(DType::kUint8, {bands_, 1, 1});
  std::ranges::fill(least.mutable_values<uint8_t>(), 1);
  least.mutable_values<uint8_t>().back() = 0;
  return Combine("less", alpha, Array(least.view()));
}

bool GeoTags::is_rotated() const {
  return transform_ && ((*transform_)[1] != 0 || (*transform_)[3] != 0);
}

std::vector<std::string> GeoTags::CoordinateNames() const {
  std::vector<std::string> names;
  if (transform_) names = {is_rotated() ? "xc" : "x", is_rotated() ? "yc" : "y"};
  if (bands_ > 1) names.emplace_back("band");
  if (epsg_) names.emplace_back("epsg");
  for (std::string& name : names) name += suffix_;
  return names;
}

format::Json GeoTags::AttributesOfAxis(bool is_x) const {
  format::Json attrs = format::Json::object();
  if (is_in_degrees_) {
    attrs["standard_name"] = is_x ? "longitude" : "latitude";
    attrs["units"] = is_x ? "degrees_east" : "degrees_north";
  } else if (is_in_metres_) {
    attrs["units"] = "m";
  }
  return attrs;
}

absl::StatusOr<format::Variable> GeoTags::Coordinate(std::string_view name) const {
  format::StoredVariable stored{.dims = {std::string(name)}, .name = std::string(name)};
  name.remove_suffix(suffix_.size());
  Array values;
  if (name == "band" || name == "epsg") {
    if (name == "epsg") stored.dims.clear();
    Tensor numbers(DType::kInt64, name == "epsg" ? Dims() : Dims{bands_});
    const std::span<int64_t> all = numbers.mutable_values<int64_t>();
    std::iota(all.begin(), all.end(), name == "epsg" ? epsg_.value_or(0) : 1);
    values = numbers.view();
  } else {
    const bool is_x = name[0] == 'x';
    const auto terms = transform_.value_or(std::array<double, 6>{});
    const double across = terms[is_x ? 0 : 3];
    const double down = terms[is_x ? 1 : 4];
    const double centre = terms[is_x ? 2 : 5] + (across + down) / 2;
    stored.attrs = AttributesOfAxis(is_x);
    values = is_x ? Ramp(width_, centre, across) : Ramp(height_, centre, down);
    if (is_rotated()) {
      stored.dims = {"y" + suffix_, "x" + suffix_};
      TENFOLD_RETURN_IF_ERROR(format::CheckStoredShape({height_, width_}));
      const std::array<View, 1> upright = {ReshapeView{{height_, 1}}};
      TENFOLD_ASSIGN_OR_RETURN(const Array rows, ApplyViews(Ramp(height_, 0, down), upright));
      TENFOLD_ASSIGN_OR_RETURN(values, Combine("add", Ramp(width_, centre, across), rows));
    }
  }
  stored.dtype = values.dtype();
  stored.read_as = [&](DType /*dtype*/) { return values; };
  return format::MakeVariable(stored, false);
}

}  // namespace tenfold::image
