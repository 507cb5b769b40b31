// The sums of one tile of a contraction's groups, while its panels are multiplied.
//
// Each sum is kept in three parts: one for each group, one that a row's groups share, and one that
// a column's do. Most sums of a covariance matrix, and the total weight of a region, need only a
// shared part, which costs a single row or column of the product.
#pragma once

#include <vector>

#include "tenfold/core/simd/panel_product.h"
#include "tenfold/core/tile/contraction_side.h"

namespace tenfold::engine {

// The rows that are read and multiplied at a time.
inline constexpr int64_t kStripRows = 32;

// For each strip of rows, some of its columns.
using Cells = std::vector<simd::LaneSet>;

// How close a product has to be, if the exact one costs more.
enum class Accuracy : uint8_t {
  kRough,  // Plain float64, which nearly always settles a float of up to 32 bits.
  kFine,   // Compensated, which nearly always settles a float64.
  kExact,
};

class ContractionSums {
 public:
  ContractionSums(const Program& program, int64_t rows, int64_t columns);

  // An upper bound, if so many sums have a part for each group.
  static int64_t BytesFor(int64_t rows, int64_t columns, int sums);

  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t columns() const { return columns_; }
  // False once the bits of a sum have been too many to keep. The sums then mean nothing.
  [[nodiscard]] bool is_usable() const;

  // These add the product of two factors. `row` is the first of a strip, and a `shared` factor has
  // a single lane.
  void AddToGroups(simd::Sum sum, int64_t row, const Pieces& of_rows, const Pieces& of_columns,
                   const simd::LaneSet& wanted, Accuracy accuracy);
  void AddToRows(simd::Sum sum, int64_t row, const Pieces& of_rows, SidePiece& shared);
  void AddToColumns(simd::Sum sum, const Pieces& of_columns, SidePiece& shared);

  // These take the panels that the readers hold.
  void AddCounts(int64_t row, const SideReader& rows, const SideReader& columns);
  void AddNans(simd::Sum sum, int64_t row, const SideReader& rows, const Powers& of_rows,
               const SideReader& columns, const Powers& of_columns);

  // Adds the sums over other positions, and overwrites those.
  void Merge(ContractionSums& other);
  // Copies a symmetric sum to the columns before each strip's first row.
  void Mirror(simd::Sum sum);

  // The cells with a group whose results the error bounds leave open, or nothing if none has.
  [[nodiscard]] Cells OpenCells() const;
  // Empties the parts of the cells' own groups, for them to be added up again.
  void Clear(const Cells& cells);

  // Groups are numbered down each column in turn. If `is_transposed`, they are those of the tile
  // across the diagonal of a symmetric matrix. The range has at most kGroupsAtATime.
  static constexpr int64_t kGroupsAtATime = 512;
  void CopyTo(StateSet& states, Range groups, bool is_transposed) const;

 private:
  struct Part : simd::Expansions {
    Part() = default;
    // A shared part has a single row or column.
    Part(int64_t rows, int64_t columns);
    // Allocates it, if it is not yet.
    Part& Ready();

    std::shared_ptr<std::byte> memory;
  };
  struct Total {
    Part of_groups;
    Part of_rows;
    Part of_columns;
    // These two are laid out as a plane of the groups' part, and are empty until they are needed.
    std::vector<double> radii;
    std::vector<uint8_t> is_nan;
  };
  // The counts are kept as one more sum.
  static constexpr size_t kCounts = simd::kSumCount;

  void Add(const Pieces& of_rows, const Pieces& of_columns, const simd::LaneSet& wanted,
           Accuracy accuracy, Part& part, int64_t row, std::vector<double>* radii);
  simd::Addends Gather(size_t sum, Range groups, bool is_transposed, simd::Buffer& buffer) const;

  const Program& program_;
  const int64_t rows_;
  const int64_t columns_;
  std::array<Total, kCounts + 1> totals_;
  bool has_too_many_slices_ = false;
};

}  // namespace tenfold::engine
