// The state that sums floats without rounding.
//
// Kernels reduce a tile to a few exact terms per group. A group keeps its total as a pair of
// doubles, and a term that the pair cannot take exactly spills into a superaccumulator, which only
// such groups have. A total that is infinite or NaN is the pair's high part alone. After a batch
// that is whole, a total may be just close enough to round as the true one does.
#pragma once

#include <mutex>

#include "tenfold/core/aggregate/exact_terms.h"
#include "tenfold/core/aggregate/state.h"
#include "tenfold/core/numeric/pair.h"
#include "tenfold/core/numeric/superaccumulator.h"

namespace tenfold::ops {

class ExactSums final : public State {
 public:
  static constexpr unsigned kMagnitudes = 1;  // Sums absolute values.

  ExactSums(const StateSpec& spec, int64_t groups, Growth& growth);

  void Update(Batch& batch, bool restart) override;
  void Flush(int64_t groups) override;
  void Merge(const State& other, MergeRange range) override;
  void Clear(int64_t groups) override;
  void Save(std::string& out) const override;
  bool Load(std::string_view& bytes, const LoadLimits& limits) override;
  [[nodiscard]] int64_t bytes_per_group() const override;
  [[nodiscard]] int64_t growth_per_group() const override;

  // The totals themselves, if every group's is a single double; otherwise null.
  [[nodiscard]] const double* singles() const { return only_high_ ? high_ : nullptr; }

  [[nodiscard]] Pair pair(int64_t group) const { return {high_[group], low_[group]}; }
  [[nodiscard]] bool IsFinite(int64_t group) const { return std::isfinite(high_[group]); }
  // Whether the total is more than the pair.
  [[nodiscard]] bool HasSpilled(int64_t group) const {
    return spills_[group] != nullptr && IsFinite(group);
  }
  [[nodiscard]] bool AnySpilled() const { return spilled_ > 0; }
  // Precondition: the total is finite.
  [[nodiscard]] Real Total(int64_t group) const;

 private:
  // Replaces the totals by ones that round as those of the columns do.
  void Condense(DType dtype, const Tile& columns, Workspace& workspace);
  void AddOneByOne(const Tile& tile, Buffer& buffer);
  void AddRow(int64_t group, Tile rows, int64_t row);
  void AddTerms(const Terms& added, int64_t groups, bool restart);
  // Uses up `terms`, which has one for each of the groups.
  void AddToEach(double* terms, Range groups);
  void AddTerm(int64_t group, double term);
  void Spill(int64_t group, double term);
  // Null if the memory for it is refused.
  int64_t* SpillOf(int64_t group);
  void ReleaseSpills();
  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& limits) const override;
  [[nodiscard]] int TopFor(const LoadLimits& limits) const;

  FixedPointFormat format_;
  double* high_ = AddColumn<double>();
  double* low_ = AddColumn<double>();
  std::atomic<bool> only_high_ = false;  // It implies that every low part is 0.
  std::vector<int64_t*> spills_;
  // Until Flush, more pairs take what would spill, since vectors can add to them.
  std::vector<std::vector<double>> spares_;

  Growth& growth_;
  std::mutex pool_mutex_;
  std::vector<std::vector<int64_t>> pool_;
  int64_t spilled_ = 0;
};

}  // namespace tenfold::ops
