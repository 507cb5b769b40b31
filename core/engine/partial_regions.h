// The parts of a tensor that a partial result has counted. A plain value.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tenfold/core/tensor/layout.h"

namespace tenfold {

struct Region {
  Dims origin;
  Dims shape;
};

// Disjoint, nonempty boxes of one shape. Two that together form a box are joined. Adding one looks
// at its neighbours alone, so boxes may come in any order.
class RegionSet {
 public:
  static constexpr int64_t kMaxRegions = 65536;

  // The most that a set takes on its way to so many regions of that rank.
  static int64_t BytesFor(int64_t count, size_t rank);

  // Both fail, and change nothing, on an overlap. Precondition: the regions lie inside the shape.
  absl::Status Add(Region region);
  // This also refuses to leave more than kMaxRegions.
  absl::Status Add(const RegionSet& other);

  [[nodiscard]] std::vector<Region> regions() const;
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t element_count() const { return element_count_; }

 private:
  // A tree is a run of nodes: its root in the middle, and a subtree on either side.
  struct Node {
    Region region;
    Region bounds;           // Of its subtree.
    bool is_joined = false;  // The region has become part of another.
  };
  struct Tree {
    std::vector<Node> nodes;
    size_t regions = 0;
  };

  static void Arrange(std::span<Node> nodes);
  // The first node that overlaps or touches `region` and is `wanted`, or null.
  static const Node* Find(std::span<const Node> nodes, const Region& region,
                          absl::FunctionRef<bool(const Region&)> wanted);
  [[nodiscard]] absl::Status CheckDisjoint(const Region& region) const;
  bool JoinNeighbour(Region& region);
  void Insert(Region region);

  std::vector<Tree> trees_;  // Larger ones first. Small ones are rebuilt as one when they match.
  int64_t size_ = 0;
  int64_t element_count_ = 0;
};

}  // namespace tenfold
