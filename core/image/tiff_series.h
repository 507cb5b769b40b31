// Which pages of a TIFF file make an array, and along which axes. OME's, ImageJ's and tifffile's
// descriptions say so; other pages that are alike are stacked.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tenfold/core/format/json.h"
#include "tenfold/core/image/tiff_page.h"

namespace tenfold::image {

struct TiffAxis {
  enum class Role : uint8_t { kPage, kSample, kRow, kColumn };

  std::string name;
  int64_t extent = 1;
  Role role = Role::kPage;
};

struct TiffSeries {
  // In the order in which they are stored. A role of extent 1 may have no axis.
  std::vector<TiffAxis> axes;
  // One for each plane, in row-major order, and all of one layout. If there are more planes, there
  // is just one page, and the others' pixels follow its own.
  std::vector<uint32_t> pages;
  format::Json attrs = format::Json::object();
  // For each axis of an image that goes on in other files, the indices that this file has.
  std::map<std::string, std::vector<int64_t>> indices;
};

// `across` are the axes that count pages. Those of extent 1 are left out.
TiffSeries SeriesOf(const TiffPages& pages, std::vector<uint32_t> planes,
                    std::vector<TiffAxis> across);
bool HaveOneLayout(const TiffPages& pages, std::span<const uint32_t> planes);

// Keeps an item of a file's own metadata, unless there are too many already, or CF would give
// its name a meaning. Text that spells a number becomes one.
void AddAttribute(format::Json& attrs, std::string_view name, std::string_view text);

// At least one. `first` is the directory of the first page of data.
absl::StatusOr<std::vector<TiffSeries>> FindSeries(HeaderReader& reader, const TiffPages& pages,
                                                   const TiffDirectory& first,
                                                   std::string_view file_name);

// None if the description is not OME-XML, or does not fit the pages.
std::vector<TiffSeries> OmeSeries(const TiffPages& pages, std::string description,
                                  std::string_view file_name);

}  // namespace tenfold::image
