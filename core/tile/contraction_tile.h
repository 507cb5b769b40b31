// Multiplies the panels of one tile of a contraction's groups. One thread at a time may use it.
#pragma once

#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/tile/contraction_sums.h"
#include "tenfold/core/tile/tiling.h"

namespace tenfold::engine {

// What the tiles of one block share. It is immutable.
struct ContractedBlock {
  ContractedBlock(const Program& program, const Contraction& contraction, const Dims& shape);

  const Program& program;
  const SideSource rows;
  const SideSource columns;
  Cuts panels;  // Of a group's positions.
};

class TileMultiplier {
 public:
  // `box` has all the block's positions. The arguments outlive it.
  TileMultiplier(const ContractedBlock& block, const graph::Box& box, ContractionSums& sums,
                 const Tasks& tasks);

  // These add some panels to the sums, and give false if their elements do not allow that.

  // If the tile `is_diagonal` in a symmetric matrix, it leaves out what Mirror(kXY) fills in.
  absl::StatusOr<bool> Add(Range panels, Accuracy accuracy, bool is_diagonal);
  // Replaces the cells' sums over all the panels with exact ones.
  absl::StatusOr<bool> MakeExact(const Cells& cells);

 private:
  // A sum, and which of its factors each side has.
  struct Term {
    simd::Sum sum;
    Powers of_rows;
    Powers of_columns;
  };

  absl::StatusOr<bool> AddPanel(int64_t panel);
  void AddStrip(int64_t row);
  [[nodiscard]] Range StripAt(int64_t row) const;

  const ContractedBlock& block_;
  ContractionSums& sums_;
  const Tasks& tasks_;
  std::vector<Term> terms_;
  const std::unique_ptr<SideReader> rows_;
  const std::unique_ptr<SideReader> columns_;

  Accuracy accuracy_ = Accuracy::kExact;
  bool is_diagonal_ = false;
  const Cells* cells_ = nullptr;  // Set if only those are added up, and for the second time.

  // Of the panel.
  simd::Positions usual_in_rows_;
  SidePiece* usual_in_columns_ = nullptr;
  SidePiece* beyond_in_columns_ = nullptr;
};

}  // namespace tenfold::engine
