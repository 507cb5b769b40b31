// The operands of a box and its halo, in memory. It cuts them into panels, and stores what the
// method makes of those. A column is one line of the block along the windows' axis.
#pragma once

#include <functional>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/window/method.h"

namespace tenfold::window {

// Where windows lie. That of index i runs from i - before to i + after.
struct Reach {
  [[nodiscard]] int64_t width() const { return before + 1 + after; }

  size_t axis = 0;
  int64_t before = 0;
  int64_t after = 0;
};

// Where results go. Strides count elements, and the marks have those of one slot's values.
struct Target {
  std::byte* values;
  Dims strides;
  int64_t slot_stride;
  // Gives memory that is all false at first. It is called only if a window is marked.
  std::function<std::byte*()> marks;
};

class Block {
 public:
  // `order` has the axes, outermost first, and numbers the columns. The operands have no windows.
  Block(const Method& method, const Reach& reach, const Dims& order, engine::Operands operands,
        std::function<absl::Status()> check_stop);

  // The most that a block of `shape` takes while it works.
  static int64_t WorkingBytes(const Method& method, const Reach& reach, const Dims& order,
                              const Dims& shape, bool is_cumulative);

  // The windows of some indices of the axis, whose first goes to the target's first.
  absl::Status Roll(Range indices, const Target& target);
  // The same for prefixes that begin at `start`, with a carry for each column or with none.
  absl::Status Accumulate(int64_t start, std::vector<Carry> carries, Range indices,
                          const Target& target);
  // For each column. Precondition: the method has carries.
  absl::StatusOr<std::vector<Carry>> TotalsOf(Range indices);

 private:
  // What one row of panels covers. Too few columns to fill the vectors are folded: each gives
  // several lanes, which begin `fold_step` indices apart. The ranges are those of the first lane.
  struct Stretch {
    Range lines;
    Range results;
    int64_t first_end;  // The index after the first result's window.
    int64_t width;
    int64_t folds = 1;
    int64_t fold_step = 0;
    std::span<const Carry> carries = {};  // For each lane.
  };
  using PanelVisitor = absl::FunctionRef<absl::Status(const Panel&, Range lanes)>;

  [[nodiscard]] Stretch RollingStretch(Range indices, int64_t folds) const;
  [[nodiscard]] int64_t FoldsFor(int64_t count, int64_t halo) const;
  [[nodiscard]] Walk LanesOf(const Stretch& stretch, const Dims& strides, int64_t offset) const;

  absl::Status ForEachPanel(const Stretch& stretch, PanelVisitor visit);
  absl::StatusOr<std::vector<Carry>> TotalsOfLanes(int64_t first, int64_t count, int64_t folds);
  // `origin` is the index that the target begins with.
  absl::Status Compute(const Stretch& stretch, int64_t origin, const Target& target);

  const Method& method_;
  Reach reach_;
  const Dims& order_;
  engine::Operands operands_;
  std::function<absl::Status()> check_stop_;
  int64_t extent_;  // Along the axis.
  int64_t columns_;
  bool is_across_;  // Whether neighbouring columns lie side by side in memory.
  graph::Evaluator evaluator_;
  graph::Evaluator::Scratch scratch_;
  std::array<simd::Buffer, 4> padded_;
  simd::Buffer band_;
};

}  // namespace tenfold::window
