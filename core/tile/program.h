// A plan's ops as the states they need, each shared state once, and sets of those states.
#pragma once

#include <memory>
#include <vector>

#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/tile/spill_allowance.h"

namespace tenfold::engine {

// Immutable. The plan outlives it.
struct Program {
  // With `only_finishes`, its states are finished once they have seen the whole input: they are
  // never saved, or merged with those of another.
  explicit Program(const Plan& plan, bool only_finishes = false);

  // The most that the states of so many groups take, if they have so many elements between them.
  [[nodiscard]] int64_t MostBytes(int64_t groups, int64_t elements) const;

  struct Output {
    std::vector<size_t> states;  // Indices into Program::states.
    void (*finish)(const ops::Finished&, ops::Writer&);
    bool is_late;  // It is finished after the last of several passes.
  };

  const Plan& plan;
  std::shared_ptr<const graph::MissingRule> missing;  // Null unless some values are missing.
  // In order of first use. Counts come last, with missing data or if there is nothing else.
  std::vector<ops::StateSpec> states;
  std::vector<Output> outputs;
  int64_t working_size;  // The widest element that a tile is staged in.
  bool only_finishes;
  bool needs_indices = false;
  bool is_sequential = false;  // As in StateSpec, of any state. It is then merged as if not exact.
  bool is_exact = true;        // No result depends on the order in which states are merged.
  int64_t whole_group_size = 0;            // The most that a state wants in one tile.
  ops::PassesMaker make_passes = nullptr;  // Set if any output is late.
  int64_t bytes_per_group = 0;
  ops::MostGrowth most_growth;
  // Null without labels. It is the one thing here that changes.
  std::shared_ptr<SpillGrants> spill_grants;
};

// Each of a program's states, for the same groups.
class StateSet {
 public:
  StateSet(const Program& program, int64_t groups, ops::Growth& growth);

  [[nodiscard]] std::span<const std::unique_ptr<ops::State>> states() const { return states_; }

  void Update(ops::Batch& batch, bool restart);
  void Merge(const StateSet& other, ops::MergeRange range);
  // Group first + i of `other` goes to places.At(groups.first + i). `span` is as in MergeRange.
  void Merge(const StateSet& other, int64_t first, const Walk& places, Range groups,
             Range span = {});
  void Clear(int64_t groups);

 private:
  std::vector<std::unique_ptr<ops::State>> states_;
};

}  // namespace tenfold::engine
