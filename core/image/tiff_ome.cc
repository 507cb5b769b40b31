// OME-TIFF: XML in the first page's description gives each image's extents, and which page holds
// each plane. An image may be spread over many files, of which each holds the whole description.
#include <algorithm>
#include <array>
#include <map>
#include <pugixml.hpp>
#include <set>

#include "absl/strings/ascii.h"
#include "tenfold/core/image/tiff_series.h"

namespace tenfold::image {
namespace {

// Whatever the prefix of their namespace.
std::vector<pugi::xml_node> ChildrenNamed(const pugi::xml_node& parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node& child : parent.children()) {
    const std::string_view own = child.name();
    if (own.substr(own.find(':') + 1) == name) found.push_back(child);
  }
  return found;
}

pugi::xml_node ChildNamed(const pugi::xml_node& parent, std::string_view name) {
  const std::vector<pugi::xml_node> found = ChildrenNamed(parent, name);
  return found.empty() ? pugi::xml_node() : found[0];
}

int64_t CountIn(const pugi::xml_node& node, const std::string& attribute, int64_t fallback) {
  const pugi::xml_attribute found = node.attribute(attribute.c_str());
  return found.empty() ? fallback : int64_t{found.as_uint()};
}

format::Json AttributesOfImage(const pugi::xml_node& image, const pugi::xml_node& pixels,
                               const std::set<int64_t>& channels) {
  format::Json attrs = format::Json::object();
  if (!image.attribute("Name").empty())
    AddAttribute(attrs, "name", image.attribute("Name").value());
  for (const pugi::xml_attribute& attribute : pixels.attributes()) {
    const std::string_view name = attribute.name();
    if (name.starts_with("PhysicalSize") || name.starts_with("TimeIncrement")) {
      AddAttribute(attrs, name, attribute.value());
    }
  }
  format::Json names = format::Json::array();
  const std::vector<pugi::xml_node> all = ChildrenNamed(pixels, "Channel");
  for (const int64_t channel : channels) {
    if (channel >= std::ssize(all) || all[channel].attribute("Name").empty()) return attrs;
    names.push_back(all[channel].attribute("Name").value());
  }
  attrs["channel_names"] = std::move(names);
  return attrs;
}

// A file that does not give its own UUID, as Micro-Manager's do not, is known by its name.
std::string_view UuidOfFile(const pugi::xml_node& root, std::string_view file_name) {
  if (const std::string_view own = root.attribute("UUID").value(); !own.empty()) return own;
  const auto names_file = [&](const pugi::xml_node& node) {
    return std::string_view(node.name()).ends_with("UUID") &&
           node.attribute("FileName").value() == file_name;
  };
  return root.find_node(names_file).child_value();
}

class OmeReader {
 public:
  OmeReader(const TiffPages& pages, std::string_view uuid)
      : pages_(pages), uuid_(uuid), room_(std::ssize(pages.all)) {}

  // Adds the part of the image that is in this file, if any. False if that is no array.
  bool Add(const pugi::xml_node& image, std::vector<TiffSeries>& all) {
    const pugi::xml_node pixels = ChildNamed(image, "Pixels");
    if (!ReadExtents(pixels)) return false;
    planes_.clear();
    for (const pugi::xml_node& run : ChildrenNamed(pixels, "TiffData")) {
      if (IsInThisFile(run) && !AddPlanes(run)) return false;
    }
    if (planes_.empty()) return true;

    std::array<std::set<int64_t>, 3> used;
    std::vector<uint32_t> pages;
    for (const auto& [index, page] : planes_) {
      for (size_t axis = 0; axis < used.size(); ++axis) used[axis].insert(index[axis]);
      pages.push_back(page);
    }
    if (used[0].size() * used[1].size() * used[2].size() != pages.size() ||
        !HaveOneLayout(pages_, pages)) {
      return false;
    }
    std::vector<TiffAxis> across(used.size());
    for (size_t axis = 0; axis < used.size(); ++axis) {
      across[axis] = {std::string(1, absl::ascii_tolower(order_[axis])), std::ssize(used[axis])};
    }
    all.push_back(SeriesOf(pages_, std::move(pages), std::move(across)));
    all.back().attrs = AttributesOfImage(image, pixels, used[order_.find('C')]);
    for (size_t axis = 0; axis < used.size(); ++axis) {
      if (std::ssize(used[axis]) == extents_[axis]) continue;
      const std::string name(1, absl::ascii_tolower(order_[axis]));
      all.back().indices[name].assign(used[axis].begin(), used[axis].end());
    }
    return true;
  }

 private:
  using Index = std::array<int64_t, 3>;

  bool ReadExtents(const pugi::xml_node& pixels) {
    const std::string order = pixels.attribute("DimensionOrder").value();
    if (!order.starts_with("XY")) return false;
    order_.assign(order.rbegin(), order.rend() - 2);
    if (!std::ranges::is_permutation(order_, std::string_view("ZCT"))) return false;
    // SizeC counts each sample of an RGB channel.
    const int64_t samples =
        std::max<int64_t>(CountIn(ChildNamed(pixels, "Channel"), "SamplesPerPixel", 1), 1);
    for (size_t axis = 0; axis < extents_.size(); ++axis) {
      extents_[axis] = CountIn(pixels, std::string("Size") + order_[axis], 1);
      if (order_[axis] == 'C') extents_[axis] /= samples;
    }
    return std::ranges::min(extents_) > 0;
  }

  // A file whose UUID is not known is taken for the only one. If it is not, its planes
  // outnumber its pages.
  [[nodiscard]] bool IsInThisFile(const pugi::xml_node& run) const {
    const pugi::xml_node file = ChildNamed(run, "UUID");
    return file.empty() || uuid_.empty() || uuid_ == file.child_value();
  }

  bool AddPlanes(const pugi::xml_node& run) {
    Index index{};
    for (size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = CountIn(run, std::string("First") + order_[axis], 0);
      if (index[axis] >= extents_[axis]) return false;
    }
    const int64_t first = CountIn(run, "IFD", 0);
    const int64_t pages = std::ssize(pages_.all);
    const int64_t count = CountIn(
        run, "PlaneCount", CountIn(run, "NumPlanes", run.attribute("IFD").empty() ? pages : 1));
    for (int64_t page = first; page < std::min(first + count, pages) && index[0] < extents_[0];
         ++page) {
      if (room_-- == 0) return false;
      planes_[index] = static_cast<uint32_t>(page);
      for (size_t axis = index.size() - 1; ++index[axis] == extents_[axis] && axis > 0; --axis) {
        index[axis] = 0;
      }
    }
    return true;
  }

  const TiffPages& pages_;
  std::string_view uuid_;
  int64_t room_;  // For planes, of which each takes a page.
  // Of the image that is being read, with the slowest axis first.
  std::string order_;
  Index extents_{};
  std::map<Index, uint32_t> planes_;
};

}  // namespace

std::vector<TiffSeries> OmeSeries(const TiffPages& pages, std::string description,
                                  std::string_view file_name) {
  pugi::xml_document document;
  if (description.find("OME") == std::string::npos ||
      !document.load_buffer_inplace(description.data(), description.size(), pugi::parse_default,
                                    pugi::encoding_utf8)) {
    return {};
  }
  const pugi::xml_node root = ChildNamed(document, "OME");
  OmeReader reader(pages, UuidOfFile(root, file_name));
  std::vector<TiffSeries> all;
  for (const pugi::xml_node& image : ChildrenNamed(root, "Image")) {
    if (!reader.Add(image, all)) return {};
  }
  return all;
}

}  // namespace tenfold::image
