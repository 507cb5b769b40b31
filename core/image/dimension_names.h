// Keeps apart the dimensions of a file's images, so that one name has one extent.
#pragma once

#include <map>
#include <string>

#include "absl/strings/str_cat.h"

namespace tenfold::image {

class DimensionNames {
 public:
  // `name`, or with the image's number after it if an earlier image gave it another extent.
  std::string For(const std::string& name, int64_t extent, size_t image) {
    const bool fits = name.empty() || extents_.try_emplace(name, extent).first->second == extent;
    return fits ? name : absl::StrCat(name, "_", image);
  }

 private:
  std::map<std::string, int64_t> extents_;
};

}  // namespace tenfold::image
