// A scan is one pass over some sources, a block at a time, for all the readers that share it.
#pragma once

#include "tenfold/core/planner/grid.h"
#include "tenfold/core/planner/sharing.h"

namespace tenfold::planner {

// A reader, and the scan's blocks as it sees them.
struct Member {
  // Which of its own blocks lies in the scan's block at `position`, if any does.
  [[nodiscard]] std::optional<Dims> PositionIn(const Dims& position) const;
  // How many blocks have a part of each group.
  [[nodiscard]] int64_t blocks_per_band() const;
  // False if it needs whole groups or aligned blocks, and these are not such.
  [[nodiscard]] bool is_served() const;

  Reader reader;
  std::shared_ptr<const Grid> grid;  // In the reader's indices.
  // Each block has whole labels, and each label is reduced as a slice without labels.
  bool splits_labels = false;
  int64_t most_labels_per_block = 0;  // If the reader's labels are known.

  // Only in a scan with a frame. For each axis of the frame: the reader's axis along it, or -1, and
  // the positions of the frame's blocks that have some of the reader's elements.
  Dims axes = {};
  std::vector<std::vector<int64_t>> cells = {};
};

struct Scan {
  enum class Kind : uint8_t {
    kInPlace,  // One member, whose arrays are in memory and are swept as one block.
    kBlocks,
    kPasses,  // One member, whose op takes several passes. Each is planned as it comes.
  };

  // One block for a lone reader: in passes if its op takes them, and otherwise in place.
  static Scan Whole(Reader reader);

  Kind kind = Kind::kBlocks;
  std::vector<Member> members;
  std::shared_ptr<const Grid> grid;
  graph::Grain grain;           // Of all that a block fetches.
  bool is_contraction = false;  // Its blocks were cut by CutContraction.

  // If the members have different windows on one source, the grid is that of `frame`, a box of the
  // source which encloses them. Otherwise `source` is null, and every member has the scan's grid.
  std::shared_ptr<const graph::Source> source;
  graph::Box frame;

  // If not empty, the order in which one axis is walked, so that each label's indices come
  // together. Grids and labels then count along this order.
  std::vector<int64_t> reordering;
  size_t reordered_axis = 0;
};

// The reader that the blocks are cut for: one that needs whole groups, or else has the most states.
const Reader& LeaderOf(std::span<const Reader> readers);

// With `only_main`, blocks follow the leader's main window whatever the chunks of the others.
absl::StatusOr<Scan> CutScan(const SharedRead& shared, const GridLimits& limits,
                             bool only_main = false);

}  // namespace tenfold::planner
