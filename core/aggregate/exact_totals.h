// A sum for each group, held without rounding. The states that add floats up are built on it.
//
// A total is a floating-point expansion backed by a superaccumulator, as in Collange, Defour,
// Graillat and Iakymchuk, "Numerical reproducibility for the parallel reduction on multi- and
// many-core architectures" (2015). The expansion is the group's entries in a few columns of
// doubles, and stands for their unrounded sum. A term is added to the first entry with TwoSum, an
// error-free transformation that gives the rounded sum and exactly its rounding error. The error is
// added to the second entry in the same way, and so on until an error is 0. No bit is ever dropped,
// so the total is exact in whatever order the terms come.
//
// Columns are allocated as they are needed, and vectors work on many groups of a column at once. An
// error that is left after the last column spills into a superaccumulator: a fixed-point number
// wide enough for any sum, which only such groups have. If a total is infinite or NaN, its first
// entry says so and the others mean nothing.
#pragma once

#include "tenfold/core/aggregate/exact_terms.h"
#include "tenfold/core/aggregate/state.h"
#include "tenfold/core/aggregate/sum_source.h"
#include "tenfold/core/numeric/superaccumulator.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::ops {

class ExactTotals : public State, public SumSource {
 public:
  // The eight levels of the widest tile, and two for the errors of adding tiles up.
  static constexpr int kMaxColumns = 10;

  // `format` sizes the superaccumulators. Every term is a sum of its elements, or of their slices.
  ExactTotals(const StateSpec& spec, int64_t groups, Growth& growth, FixedPointFormat format);

  // Does nothing. The state that owns the totals adds to them with the Add functions below.
  void Update(Batch& /*batch*/, bool /*restart*/) override {}
  void Merge(const State& other, MergeRange range) override;
  void Clear(int64_t groups) override;
  void Save(std::string& out) const override;
  bool Load(std::string_view& bytes, const LoadLimits& limits) override;
  // Loads a saved form that lacks its first byte, the number of columns.
  bool LoadColumns(std::string_view& bytes, int columns, const LoadLimits& limits);
  // Adds a total that was saved as one long number. False if `limits` do not allow it.
  bool LoadTotal(int64_t group, const Real& total, const LoadLimits& limits);
  [[nodiscard]] int64_t bytes_per_group() const override;
  [[nodiscard]] MostGrowth most_growth() const override;

  // As Clear, but quicker where AddTerms comes next. Call EndRestart once all is added.
  void BeginRestart();
  void EndRestart() { Widen(1); }
  // Restarts with these sums for the first groups. Precondition: there is room for the columns.
  void Assign(const simd::Addends& sums, int64_t groups);

  void Add(int64_t group, double term);
  void AddRow(int64_t group, Tile rows, int64_t row);  // Of float64.
  // These two add group i of their argument to group i here. AddTerms overwrites the terms.
  void AddTerms(const Terms& terms, int64_t groups);
  void AddElements(const Tile& doubles, Buffer& scratch);
  // Adds the products of up to four float64 tiles' finite elements, one by one. With `targets`,
  // the tiles are one row, and product i goes to group targets[i].
  void AddProducts(std::span<const Tile> factors, simd::Targets targets);
  // Adds element i of a row of float32, or of float64 if `is_wide`, to group targets[i]. Finite
  // terms that lie far below those in the first columns are absorbed sooner by a later column.
  void ScatterTerms(const Tile& row, bool is_wide, simd::Targets targets, int first_column = 0);

  void Read(Range groups, TermBlock& block) const override;
  [[nodiscard]] Real Total(int64_t group) const override;

  // How many columns are in use; and the entries of up to kMaxTileGroups groups in any column.
  [[nodiscard]] int width() const { return width_.load(std::memory_order_acquire); }
  [[nodiscard]] const double* Entries(int column, int64_t first) const;
  // Whether the first two columns hold every total, or that of one group.
  [[nodiscard]] bool ArePairs() const { return width() <= 2 && spilled_ == 0; }
  [[nodiscard]] bool IsPair(int64_t group) const;
  [[nodiscard]] bool IsFinite(int64_t group) const { return std::isfinite(columns_[0][group]); }

 private:
  // Each of the next three returns false if memory is refused.
  bool Widen(int width);  // Makes sure that so many columns are in use.
  bool Allocate(int column);
  bool Reserve(int64_t bytes);
  // Adds a term to each of the groups, and overwrites `terms`.
  void AddToEach(double* terms, Range groups, int first_column = 0);
  // The words of the group's superaccumulator, or null if it has none.
  [[nodiscard]] int64_t* FindSpill(int64_t group) const {
    return spilled_ > 0 ? spills_[group] : nullptr;
  }
  // The same, made if need be. Null if the memory for it is refused.
  int64_t* SpillOf(int64_t group);
  void Spill(int64_t group, double term);
  // A total of so many elements is below 2 to this power.
  [[nodiscard]] int TopFor(const LoadLimits& limits) const;

  FixedPointFormat format_;
  Growth& growth_;
  std::atomic<int> width_ = 0;
  std::array<double*, kMaxColumns> columns_{};  // A pointer is set before width_ counts it.
  std::array<ColumnMemory, kMaxColumns> memory_;
  // Each group's superaccumulator, or null. The array is made for the first spill, before spilled_
  // counts that.
  std::vector<int64_t*> spills_;
  std::atomic<int64_t> spilled_ = 0;

  Mutex mutex_;  // Also held to add a column, and to make spills_.
  // The superaccumulators' words, in chunks.
  std::vector<std::vector<int64_t>> pool_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::ops
