#include "tenfold/core/engine/partial_regions.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace tenfold {
namespace {

int64_t End(const Region& region, size_t axis) { return region.origin[axis] + region.shape[axis]; }

bool Overlap(const Region& a, const Region& b) {
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (End(a, axis) <= b.origin[axis] || End(b, axis) <= a.origin[axis]) return false;
  }
  return true;
}

// The axis along which two regions continue each other, if they agree on all the others.
std::optional<size_t> SeamOf(const Region& a, const Region& b) {
  std::optional<size_t> seam;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.origin[axis] == b.origin[axis] && a.shape[axis] == b.shape[axis]) continue;
    if (seam || (End(a, axis) != b.origin[axis] && End(b, axis) != a.origin[axis])) return {};
    seam = axis;
  }
  return seam;
}

}  // namespace

absl::Status RegionSet::Add(Region region) {
  const int64_t elements = ElementCount(region.shape);
  if (elements == 0) return absl::OkStatus();
  for (const Region& held : regions_) {
    if (!Overlap(held, region)) continue;
    Dims shared(region.origin.size());
    for (size_t axis = 0; axis < shared.size(); ++axis) {
      shared[axis] = std::max(held.origin[axis], region.origin[axis]);
    }
    return InvalidField("state",
                        absl::StrCat("two parts both hold index ", FormatShape(shared),
                                     " of the reduced axes, which would be counted twice"));
  }
  element_count_ += elements;

  for (size_t i = regions_.size(); i-- > 0;) {
    const std::optional<size_t> seam = SeamOf(regions_[i], region);
    if (!seam) continue;
    region.origin[*seam] = std::min(region.origin[*seam], regions_[i].origin[*seam]);
    region.shape[*seam] += regions_[i].shape[*seam];
    regions_.erase(regions_.begin() + static_cast<ptrdiff_t>(i));
    i = regions_.size();  // The larger region may continue one that was passed over.
  }
  regions_.push_back(std::move(region));
  return absl::OkStatus();
}

}  // namespace tenfold
