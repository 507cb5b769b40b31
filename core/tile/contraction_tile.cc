// A sum with no factor on one side still counts only the positions that are present there, so that
// side's factor is its presence, as 0 or 1. Most lanes have the same positions missing, as the land
// in an ocean field, or none. So presence is split into the usual pattern, whose product all lanes
// share, and each lane's difference from that, whose zeros the kernel skips.
#include "tenfold/core/tile/contraction_tile.h"

namespace tenfold::engine {
namespace {

constexpr Powers kNoFactor = {};

}  // namespace

// A panel keeps to one run of the rows' memory, unless the runs are short.
ContractedBlock::ContractedBlock(const Program& program, const Contraction& contraction,
                                 const Dims& shape)
    : program(program),
      rows(program.plan, contraction.rows, {}),
      columns(program.plan, contraction.columns, rows.positions) {
  constexpr int64_t kLongRun = 64;
  const int64_t run =
      rows.AddressingOf({Dims(shape.size(), 0), shape})[rows.lead_index].positions.run_length();
  panels = {contraction.depth, run >= kLongRun ? run : contraction.depth, simd::kPanelDepth};
}

TileMultiplier::TileMultiplier(const ContractedBlock& block, const graph::Box& box,
                               ContractionSums& sums, const Tasks& tasks)
    : block_(block),
      sums_(sums),
      tasks_(tasks),
      rows_(std::make_unique<SideReader>(block.rows, box)),
      columns_(std::make_unique<SideReader>(block.columns, box)) {
  const Plan& plan = block.program.plan;
  for (uint8_t index = 0; index < simd::kSumCount; ++index) {
    if ((KeptSums(block.program) >> index & 1) == 0) continue;
    const auto sum = static_cast<simd::Sum>(index);
    terms_.push_back(
        {sum, PowersOf(sum, plan, block.rows.side), PowersOf(sum, plan, block.columns.side)});
  }
}

absl::StatusOr<bool> TileMultiplier::Add(Range panels, Accuracy accuracy, bool is_diagonal) {
  accuracy_ = accuracy;
  is_diagonal_ = is_diagonal;
  for (int64_t panel = panels.first; panel < panels.first + panels.count; ++panel) {
    TENFOLD_RETURN_IF_ERROR(tasks_.CheckStop());
    TENFOLD_ASSIGN_OR_RETURN(const bool is_added, AddPanel(panel));
    if (!is_added || !sums_.is_usable()) return false;
  }
  return true;
}

absl::StatusOr<bool> TileMultiplier::MakeExact(const Cells& cells) {
  cells_ = &cells;
  sums_.Clear(cells);
  return Add({0, block_.panels.count()}, Accuracy::kExact, /*is_diagonal=*/false);
}

Range TileMultiplier::StripAt(int64_t row) const {
  return {row, std::min(kStripRows, sums_.rows() - row)};
}

absl::StatusOr<bool> TileMultiplier::AddPanel(int64_t panel) {
  const Range positions = block_.panels.At(panel);
  const simd::Positions all = simd::Positions::First(positions.count);
  TENFOLD_ASSIGN_OR_RETURN(bool is_read, columns_->Read({0, sums_.columns()}, positions, all));
  if (!is_read) return false;
  simd::Positions needed;
  for (int64_t column = 0; column < sums_.columns(); ++column) {
    needed = needed | columns_->Counted(column);
  }
  if (std::ranges::count(terms_, kNoFactor, &Term::of_columns) > 0) {
    usual_in_columns_ = &columns_->UsualPresence(needed);
    beyond_in_columns_ = &columns_->PresenceBeyond(needed);
  }
  for (int64_t row = 0; row < sums_.rows(); row += kStripRows) {
    // The first strip says which rows are usual, so it is always read.
    if (cells_ != nullptr && row > 0 && (*cells_)[row / kStripRows].none()) continue;
    if (row + kStripRows < sums_.rows()) {
      rows_->Prefetch(StripAt(row + kStripRows), positions);
    } else if (panel + 1 < block_.panels.count()) {
      rows_->Prefetch(StripAt(0), block_.panels.At(panel + 1));
    }
    TENFOLD_ASSIGN_OR_RETURN(is_read, rows_->Read(StripAt(row), positions, needed));
    if (!is_read) return false;
    if (row == 0) usual_in_rows_ = rows_->present().Union(rows_->lanes());
    AddStrip(row);
  }
  return true;
}

void TileMultiplier::AddStrip(int64_t row) {
  const bool is_first_time = cells_ == nullptr;
  const simd::LaneSet wanted = is_first_time ? simd::LaneSet().set() : (*cells_)[row / kStripRows];
  SidePiece* beyond_in_rows = nullptr;
  for (const auto& [sum, of_rows, of_columns] : terms_) {
    if (of_rows == kNoFactor) {
      const Pieces& factor = columns_->FactorOf(of_columns);
      if (is_first_time && row == 0) {
        sums_.AddToColumns(sum, factor, rows_->UsualPresence(usual_in_rows_));
      }
      if (beyond_in_rows == nullptr) beyond_in_rows = &rows_->PresenceBeyond(usual_in_rows_);
      sums_.AddToGroups(sum, row, {beyond_in_rows}, factor, wanted, Accuracy::kExact);
    } else if (of_columns == kNoFactor) {
      const Pieces& factor = rows_->FactorOf(of_rows);
      if (is_first_time) sums_.AddToRows(sum, row, factor, *usual_in_columns_);
      sums_.AddToGroups(sum, row, factor, {beyond_in_columns_}, wanted, Accuracy::kExact);
    } else {
      sums_.AddToGroups(sum, row, rows_->FactorOf(of_rows), columns_->FactorOf(of_columns),
                        is_diagonal_ && sum == simd::kXY ? wanted << row : wanted, accuracy_);
    }
    if (is_first_time) sums_.AddNans(sum, row, *rows_, of_rows, *columns_, of_columns);
  }
  if (is_first_time) sums_.AddCounts(row, *rows_, *columns_);
}

}  // namespace tenfold::engine
