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

// Whether two regions continue each other along one axis, and agree on all the others.
bool Continue(const Region& a, const Region& b) {
  int seams = 0;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.origin[axis] == b.origin[axis] && a.shape[axis] == b.shape[axis]) continue;
    if (End(a, axis) != b.origin[axis] && End(b, axis) != a.origin[axis]) return false;
    ++seams;
  }
  return seams == 1;
}

bool Touch(const Region& a, const Region& b) {
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (End(a, axis) < b.origin[axis] || End(b, axis) < a.origin[axis]) return false;
  }
  return true;
}

void Enclose(const Region& other, Region& region) {
  for (size_t axis = 0; axis < region.shape.size(); ++axis) {
    const int64_t end = std::max(End(region, axis), End(other, axis));
    region.origin[axis] = std::min(region.origin[axis], other.origin[axis]);
    region.shape[axis] = end - region.origin[axis];
  }
}

}  // namespace

// Trees hold joined regions until they are rebuilt, and that takes a copy.
int64_t RegionSet::BytesFor(int64_t count, size_t rank) {
  const size_t outside = rank > Dims().capacity() ? 4 * rank * sizeof(int64_t) : 0;
  return 4 * count * static_cast<int64_t>(sizeof(Node) + outside);
}

// Splits along the axis on which the regions' origins lie furthest apart.
void RegionSet::Arrange(std::span<Node> nodes) {
  if (nodes.empty()) return;
  Region bounds = nodes[0].region;
  Dims last = bounds.origin;
  for (const Node& node : nodes) {
    Enclose(node.region, bounds);
    for (size_t axis = 0; axis < last.size(); ++axis) {
      last[axis] = std::max(last[axis], node.region.origin[axis]);
    }
  }
  const size_t middle = nodes.size() / 2;
  if (middle > 0) {
    std::ranges::transform(last, bounds.origin, last.begin(), std::minus());
    const auto axis = std::ranges::max_element(last) - last.begin();
    std::ranges::nth_element(nodes, nodes.begin() + static_cast<ptrdiff_t>(middle), {},
                             [axis](const Node& node) { return node.region.origin[axis]; });
  }
  nodes[middle].bounds = std::move(bounds);
  Arrange(nodes.first(middle));
  Arrange(nodes.subspan(middle + 1));
}

const RegionSet::Node* RegionSet::Find(std::span<const Node> nodes, const Region& region,
                                       absl::FunctionRef<bool(const Region&)> wanted) {
  const size_t middle = nodes.size() / 2;
  if (nodes.empty() || !Touch(nodes[middle].bounds, region)) return nullptr;
  if (!nodes[middle].is_joined && wanted(nodes[middle].region)) return &nodes[middle];
  const Node* found = Find(nodes.first(middle), region, wanted);
  return found != nullptr ? found : Find(nodes.subspan(middle + 1), region, wanted);
}

absl::Status RegionSet::CheckDisjoint(const Region& region) const {
  for (const Tree& tree : trees_) {
    const Node* node =
        Find(tree.nodes, region, [&](const Region& held) { return Overlap(held, region); });
    if (node == nullptr) continue;
    Dims shared(region.origin.size());
    for (size_t axis = 0; axis < shared.size(); ++axis) {
      shared[axis] = std::max(node->region.origin[axis], region.origin[axis]);
    }
    return InvalidField("state",
                        absl::StrCat("two parts both hold index ", FormatShape(shared),
                                     " of the reduced axes, which would be counted twice"));
  }
  return absl::OkStatus();
}

bool RegionSet::JoinNeighbour(Region& region) {
  for (Tree& tree : trees_) {
    const Node* node =
        Find(tree.nodes, region, [&](const Region& held) { return Continue(held, region); });
    if (node == nullptr) continue;
    Enclose(node->region, region);
    tree.nodes[node - tree.nodes.data()].is_joined = true;
    --tree.regions;
    --size_;
    return true;
  }
  return false;
}

void RegionSet::Insert(Region region) {
  element_count_ += ElementCount(region.shape);
  while (JoinNeighbour(region)) continue;
  ++size_;
  std::vector<Node> nodes = {{std::move(region)}};
  for (; !trees_.empty() && trees_.back().regions <= nodes.size(); trees_.pop_back()) {
    nodes.reserve(nodes.size() + trees_.back().regions);
    for (Node& node : trees_.back().nodes) {
      if (!node.is_joined) nodes.push_back(std::move(node));
    }
  }
  Arrange(nodes);
  const size_t count = nodes.size();
  trees_.push_back({std::move(nodes), count});
}

absl::Status RegionSet::Add(Region region) {
  if (ElementCount(region.shape) == 0) return absl::OkStatus();
  TENFOLD_RETURN_IF_ERROR(CheckDisjoint(region));
  Insert(std::move(region));
  return absl::OkStatus();
}

absl::Status RegionSet::Add(const RegionSet& other) {
  const std::vector<Region> added = other.regions();
  for (const Region& region : added) TENFOLD_RETURN_IF_ERROR(CheckDisjoint(region));
  std::optional<RegionSet> before;
  if (size_ + other.size_ > kMaxRegions) before = *this;
  for (const Region& region : added) Insert(region);
  if (!before || size_ <= kMaxRegions) return absl::OkStatus();
  const int64_t size = size_;
  *this = *std::move(before);
  return InvalidField(
      "state", absl::StrCat("the parts form ", size, " separate regions; the most is ", kMaxRegions,
                            ", so merge neighbours first"));
}

std::vector<Region> RegionSet::regions() const {
  std::vector<Region> regions;
  regions.reserve(size_);
  for (const Tree& tree : trees_) {
    for (const Node& node : tree.nodes) {
      if (!node.is_joined) regions.push_back(node.region);
    }
  }
  return regions;
}

}  // namespace tenfold
