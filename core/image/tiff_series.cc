#include "tenfold/core/image/tiff_series.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::image {
namespace {

using format::Json;
using format::Member;
using Role = TiffAxis::Role;

constexpr size_t kMaxSeries = 10'000;

std::vector<TiffAxis> AxesOfPage(const PageFormat& page) {
  std::vector<TiffAxis> axes = {{"y", page.height, Role::kRow}, {"x", page.width, Role::kColumn}};
  if (page.samples > 1) {
    axes.insert(page.is_planar ? axes.begin() : axes.end(),
                {"sample", page.samples, Role::kSample});
  }
  return axes;
}

// 0 unless it is a positive integer that a count of pages or pixels could be.
int64_t ExtentOf(const Json& value) {
  const bool fits = value.is_number_integer() && value > 0 && value <= UINT32_MAX;
  return fits ? value.get<int64_t>() : 0;
}

// Whether other planes could follow the pixels of a file's only page. They do not if the file ends
// there, or goes on with the page's directory.
bool MayRunOn(const TiffPages& pages, const TiffPage& page, uint64_t file_bytes) {
  if (page.format->compression != PageFormat::kUncompressed || !page.offsets.bytes.is_held() ||
      !page.byte_counts.bytes.is_held()) {
    return false;
  }
  const uint64_t last = std::min(page.offsets.count(), page.byte_counts.count()) - 1;
  const uint64_t offset = page.offsets.HeldInteger(last);
  return pages.first_data.offset < offset &&
         offset + page.byte_counts.HeldInteger(last) != file_bytes;
}

// ImageJ writes lines of key=value. Past 4 GiB it writes only the first page's directory.
std::optional<TiffSeries> ImageJSeries(const TiffPages& pages, const std::vector<uint32_t>& data,
                                       const std::string& description, uint64_t file_bytes) {
  if (!description.starts_with("ImageJ=") && !description.starts_with("SCIFIO=")) {
    return std::nullopt;
  }
  Json attrs = Json::object();
  for (const auto line : absl::StrSplit(description, '\n')) {
    const std::pair<std::string, std::string> item = absl::StrSplit(line, absl::MaxSplits('=', 1));
    AddAttribute(attrs, item.first, item.second);
  }
  const auto count = [&](const char* key) {
    return std::max<int64_t>(ExtentOf(Member(attrs, key)), 1);
  };
  const PageFormat& page = *pages.all[data[0]].format;
  std::map<char, int64_t> extents = {
      {'t', count("frames")}, {'z', count("slices")}, {'c', count("channels")}};
  // Some writers count a pixel's samples as channels.
  if (extents['c'] == page.samples &&
      (page.is_planar || count("images") == SaturatingMultiply(extents['t'], extents['z']))) {
    extents['c'] = 1;
  }
  std::string order = format::TextOf(Member(attrs, "order"));  // The fastest axis comes first.
  if (!std::ranges::is_permutation(order, std::string_view("czt"))) order = "czt";
  std::vector<TiffAxis> across;
  int64_t planes = 1;
  for (const char letter : order) {
    across.insert(across.begin(), {std::string(1, letter), extents[letter]});
    planes = SaturatingMultiply(planes, extents[letter]);
  }
  if (planes == 1) {
    planes = data.size() > 1 ? std::ssize(data) : count("images");
    across = {{"page", planes}};
  }
  // A crop or a conversion by another program may keep a description that is no longer true.
  const bool runs_on = data.size() == 1 && MayRunOn(pages, pages.all[data[0]], file_bytes);
  if ((planes != std::ssize(data) && !runs_on) || !HaveOneLayout(pages, data)) return std::nullopt;
  TiffSeries series = SeriesOf(pages, data, std::move(across));
  series.attrs = std::move(attrs);
  return series;
}

std::string NameOfLetter(char letter) {
  if (letter == 'S') return "sample";
  if (letter == 'I') return "page";
  return absl::ascii_isalpha(letter) && letter != 'Q' ? std::string(1, absl::ascii_tolower(letter))
                                                      : "";
}

// Gives the page's axes to the last extents of `shape`, among which there may be more of 1.
std::optional<std::vector<TiffAxis>> AxesOfShape(const Json& shape, const PageFormat& page) {
  std::vector<TiffAxis> own = AxesOfPage(page);
  std::vector<TiffAxis> axes(shape.size());
  for (size_t axis = axes.size(); axis-- > 0;) {
    const int64_t extent = axes[axis].extent = ExtentOf(shape[axis]);
    while (extent != 1 && !own.empty() && own.back().extent == 1) own.pop_back();
    if (extent == 0 || (extent != 1 && !own.empty() && own.back().extent != extent)) {
      return std::nullopt;
    }
    if (own.empty() || own.back().extent != extent) continue;
    axes[axis] = own.back();
    own.pop_back();
  }
  if (std::ranges::any_of(own, [](const TiffAxis& axis) { return axis.extent != 1; })) {
    return std::nullopt;
  }
  if (std::ranges::count(axes, Role::kPage, &TiffAxis::role) == 1 && axes[0].role == Role::kPage) {
    axes[0].name = "page";
  }
  return axes;
}

// tifffile describes the array that starts at a page as JSON. `rest` are the pages from there on.
std::optional<TiffSeries> ShapedSeries(const TiffPages& pages, std::span<const uint32_t> rest,
                                       const std::string& description) {
  if (!description.starts_with('{')) return std::nullopt;
  const Json said = format::ParseJson(description).value_or(Json());
  const Json& shape = Member(said, "shape");
  if (!shape.is_array() || shape.size() > kMaxRank) return std::nullopt;
  std::optional<std::vector<TiffAxis>> axes = AxesOfShape(shape, *pages.all[rest[0]].format);
  if (!axes) return std::nullopt;
  const std::string letters = format::TextOf(Member(said, "axes"));
  int64_t planes = 1;
  for (size_t axis = 0; axis < axes->size(); ++axis) {
    TiffAxis& one = (*axes)[axis];
    if (letters.size() == axes->size()) one.name = NameOfLetter(letters[axis]);
    if (one.role == Role::kPage) planes = SaturatingMultiply(planes, one.extent);
  }
  const int64_t stored = Member(said, "truncated") == true ? 1 : planes;
  if (stored > std::ssize(rest) || !HaveOneLayout(pages, rest.first(stored))) return std::nullopt;
  TiffSeries series{*std::move(axes), {rest.begin(), rest.begin() + stored}};
  for (auto item = said.begin(); item != said.end(); ++item) {
    if (item.key() == "axes" || item.key() == "truncated" || item->is_structured()) continue;
    AddAttribute(series.attrs, item.key(),
                 item->is_string() ? format::TextOf(*item) : format::DumpJson(*item));
  }
  return series;
}

// Whether it is just a page with no name, as a loop that appends frames writes each.
bool IsFrame(const TiffSeries& series) {
  const auto is_one = [](const TiffAxis& axis) {
    return axis.role != Role::kPage || axis.extent == 1;
  };
  return !series.attrs.contains("name") && std::ranges::all_of(series.axes, is_one);
}

absl::StatusOr<std::vector<TiffSeries>> ShapedOrAlike(HeaderReader& reader, const TiffPages& pages,
                                                      const std::vector<uint32_t>& data,
                                                      bool may_be_shaped) {
  std::vector<TiffSeries> all;
  std::map<decltype(TiffPage().layout()), size_t> stacks;  // Their places in `all`.
  for (std::span<const uint32_t> rest = data; !rest.empty();) {
    if (all.size() >= kMaxSeries) {
      return format::Unsupported(absl::StrCat("a TIFF of ", kMaxSeries, " arrays or more"));
    }
    const TiffPage& page = pages.all[rest[0]];
    std::optional<TiffSeries> shaped;
    if (may_be_shaped) {
      TENFOLD_ASSIGN_OR_RETURN(const std::string text, ReadTiffText(reader, page.description));
      shaped = ShapedSeries(pages, rest, text);
      may_be_shaped = shaped.has_value();
    }
    if (shaped && (data.size() == 1 || !IsFrame(*shaped))) {
      rest = rest.subspan(shaped->pages.size());
      all.push_back(*std::move(shaped));
      continue;
    }
    const auto [stack, is_new] = stacks.try_emplace(page.layout(), all.size());
    if (is_new) all.emplace_back();
    all[stack->second].pages.push_back(rest[0]);
    rest = rest.subspan(1);
  }
  for (const auto& [layout, at] : stacks) {
    all[at] = SeriesOf(pages, all[at].pages, {{"page", std::ssize(all[at].pages)}});
  }
  return all;
}

}  // namespace

TiffSeries SeriesOf(const TiffPages& pages, std::vector<uint32_t> planes,
                    std::vector<TiffAxis> across) {
  std::erase_if(across, [](const TiffAxis& axis) { return axis.extent == 1; });
  std::ranges::move(AxesOfPage(*pages.all[planes[0]].format), std::back_inserter(across));
  return {std::move(across), std::move(planes)};
}

bool HaveOneLayout(const TiffPages& pages, std::span<const uint32_t> planes) {
  return std::ranges::all_of(planes, [&](uint32_t page) {
    return pages.all[page].kind == TiffPage::Kind::kData &&
           pages.all[page].layout() == pages.all[planes[0]].layout();
  });
}

void AddAttribute(Json& attrs, std::string_view name, std::string_view text) {
  constexpr size_t kMostAttributes = 1024;
  constexpr size_t kMostBytes = 64 << 10;
  constexpr auto kMeaningful = std::to_array<std::string_view>(
      {"", "_FillValue", "missing_value", "valid_range", "valid_min", "valid_max", "_Unsigned",
       "dtype", "scale_factor", "add_offset", "coordinates", "bounds", "climatology",
       "grid_mapping"});
  if (attrs.size() >= kMostAttributes || name.size() + text.size() > kMostBytes ||
      std::ranges::count(kMeaningful, name) != 0) {
    return;
  }
  // JSON's own syntax leaves a code such as "007" as it is.
  const bool may_be_number = !text.empty() && (text[0] == '-' || absl::ascii_isdigit(text[0]));
  Json number = may_be_number ? Json::parse(text, nullptr, /*allow_exceptions=*/false) : Json();
  attrs[format::ValidUtf8(name)] = number.is_number() ? std::move(number) : Json(text);
}

absl::StatusOr<std::vector<TiffSeries>> FindSeries(HeaderReader& reader, const TiffPages& pages,
                                                   const TiffDirectory& first,
                                                   std::string_view file_name) {
  std::vector<uint32_t> data;
  for (uint32_t page = 0; page < pages.all.size(); ++page) {
    if (pages.all[page].kind == TiffPage::Kind::kData) data.push_back(page);
  }
  // MetaMorph's stacks have one directory, with an item in this field for each plane.
  if (const TiffField* planes = first.Find(Tag::kStkPlanes); planes && data.size() == 1) {
    return std::vector{SeriesOf(pages, data, {{"page", static_cast<int64_t>(planes->count())}})};
  }
  TENFOLD_ASSIGN_OR_RETURN(std::string description, first.Text(Tag::kImageDescription));
  if (std::optional<TiffSeries> series =
          ImageJSeries(pages, data, description, reader.file().size())) {
    return std::vector{*std::move(series)};
  }
  const bool may_be_shaped = description.starts_with('{');
  std::vector<TiffSeries> ome = OmeSeries(pages, std::move(description), file_name);
  if (!ome.empty() && ome.size() < kMaxSeries) return ome;
  return ShapedOrAlike(reader, pages, data, may_be_shaped);
}

}  // namespace tenfold::image
