// A plan's ops as the states they need, each shared state once, and sets of those states.
#pragma once

#include <memory>
#include <vector>

#include "tenfold/core/ops/recipes.h"

namespace tenfold::engine {

// Immutable. The plan outlives it.
struct Program {
  // With `sweeps_all`, one sweep covers the tensor and its states are only ever finished.
  explicit Program(const Plan& plan, bool sweeps_all = false);

  struct Output {
    std::vector<size_t> states;  // Indices into Program::states.
    void (*finish)(const ops::Finished&, ops::Writer&);
  };

  const Plan& plan;
  ops::MissingRule missing;
  // In order of first use. Counts come last, with missing data or if there is nothing else.
  std::vector<ops::StateSpec> states;
  std::vector<Output> outputs;
  int64_t working_size;  // The widest element that a tile is staged in.
  bool only_rounds;      // What a sweep finds is needed no further than it decides rounded results.
  bool needs_indices = false;
  bool reads_once;  // A tile without a mask takes a single pass, as a rule.
};

// Each of a program's states, for the same groups.
class StateSet {
 public:
  StateSet(const Program& program, int64_t groups, ops::Growth& growth);

  [[nodiscard]] std::span<const std::unique_ptr<ops::State>> states() const { return states_; }

  void Update(ops::Batch& batch, bool restart);
  void Flush(int64_t groups);
  void Merge(const StateSet& other, ops::MergeRange range);
  void Clear(int64_t groups);

 private:
  std::vector<std::unique_ptr<ops::State>> states_;
};

struct GroupCost {
  int64_t bytes = 0;
  int64_t most_growth = 0;
};

GroupCost CostPerGroup(const Program& program);

}  // namespace tenfold::engine
