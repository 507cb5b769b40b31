// The one cutter of arrays into blocks.
#pragma once

#include <bitset>
#include <vector>

#include "tenfold/core/planner/axis_labels.h"

namespace tenfold::planner {

struct Grid {
  // One block.
  static Grid Whole(const Dims& shape);

  // Sets the extents and counts from the cuts.
  void Measure();
  [[nodiscard]] int64_t size() const { return ElementCount(counts); }
  // Which block along each axis the block with that number is.
  [[nodiscard]] Dims PositionOf(int64_t number) const;
  [[nodiscard]] graph::Box BoxAt(const Dims& position) const;

  // For each axis, where each block begins, and then the axis's extent.
  std::vector<std::vector<int64_t>> cuts;
  Dims order;    // Of the axes as blocks are numbered, outermost first.
  Dims extents;  // The most that a block has on each axis.
  Dims counts;   // Of blocks on each axis.
};

// What the blocks are for.
struct GridNeeds {
  std::bitset<kMaxRank> reduced;
  bool whole_groups = false;
  // If set, a block has whole groups though it has only some labels: their axis is cut between
  // them.
  const AxisLabels* split_labels = nullptr;
  bool is_reordered =
      false;  // That axis is walked in another order, so it has no chunks to follow.
  // For each point of the kept axes: the states that a block merges, and those that outlast it.
  int64_t merged_bytes = 0;
  int64_t lasting_bytes = 0;
  Dims order = {};  // Of a destination's axes, outermost first, if those are to lead.
  int64_t least_block_bytes = 0;
  // If not empty, blocks begin at multiples of these, even inside chunks. Not with `split_labels`.
  Dims alignment = {};
};

struct GridLimits {
  int64_t block_bytes;
  int64_t state_bytes;
  // Whether to meet the limits even by cutting through chunks, which are then decoded again.
  bool may_split_chunks = false;
};

// Blocks of at most `extents`. One ends where a chunk does, if one does within its reach and the
// alignment allows it.
absl::StatusOr<Grid> CutAtChunks(std::span<const graph::NodePtr> arrays, const Dims& shape,
                                 const Dims& extents, Dims order, const Dims& alignment = {});

// Blocks follow the arrays' chunks, so that each is decoded once. Those that share their groups, a
// band, follow one another, so that the groups finish early. The grid never depends on the threads.
// Precondition: the shape has elements.
absl::StatusOr<Grid> ChooseGrid(std::span<const graph::NodePtr> arrays, const Dims& shape,
                                const GridNeeds& needs, const GridLimits& limits);

// Blocks with all of the reduced axes, and at most `most` points of the kept ones.
absl::StatusOr<Grid> GridOfGroups(std::span<const graph::NodePtr> arrays, const Dims& shape,
                                  std::bitset<kMaxRank> reduced, int64_t most);

// The fewest elements for which a sweep of one label alone is worth starting.
int64_t LeastElementsPerLabel(int64_t block_bytes);

}  // namespace tenfold::planner
