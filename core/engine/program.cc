#include "tenfold/core/engine/program.h"

#include <algorithm>

#include "tenfold/core/aggregate/count.h"

namespace tenfold::engine {

Program::Program(const Plan& plan, bool sweeps_all)
    : plan(plan),
      missing(plan),
      working_size(SizeOf(plan.dtype)),
      only_rounds(sweeps_all && !plan.wrap) {
  for (const OutputPlan& output : plan.outputs) {
    const ops::Recipe recipe = ops::RecipeFor(plan, output);
    outputs.push_back({{}, recipe.finish});
    for (const ops::StateSpec& spec : recipe.states) {
      const auto index = static_cast<size_t>(std::ranges::find(states, spec) - states.begin());
      if (index == states.size()) states.push_back(spec);
      outputs.back().states.push_back(index);
      working_size = std::max(working_size, spec.working_size);
    }
    needs_indices |= output.has_index || FamilyOf(output.op) == OpFamily::kIndex;
  }
  reads_once = states.size() == 1 && !states[0].rereads &&
               (!plan.missing || (missing.only_nan && states[0].skips_nan)) &&
               plan.dtype == ops::WorkingDType(plan.dtype) && working_size == SizeOf(plan.dtype);
  if (plan.missing || states.empty()) {
    states.push_back({.make = ops::MakeState<ops::Counts>, .dtype = DType::kInt64});
  }
}

StateSet::StateSet(const Program& program, int64_t groups, ops::Growth& growth) {
  states_.reserve(program.states.size());
  for (const ops::StateSpec& spec : program.states) {
    states_.push_back(spec.make(spec, groups, growth));
  }
}

void StateSet::Update(ops::Batch& batch, bool restart) {
  for (const auto& state : states_) state->Update(batch, restart);
}

void StateSet::Flush(int64_t groups) {
  for (const auto& state : states_) state->Flush(groups);
}

void StateSet::Merge(const StateSet& other, ops::MergeRange range) {
  for (size_t i = 0; i < states_.size(); ++i) states_[i]->Merge(*other.states_[i], range);
}

void StateSet::Clear(int64_t groups) {
  for (const auto& state : states_) state->Clear(groups);
}

GroupCost CostPerGroup(const Program& program) {
  ops::Growth growth;
  const StateSet empty(program, 0, growth);
  GroupCost cost;
  for (const auto& state : empty.states()) {
    cost.bytes += state->bytes_per_group();
    cost.most_growth += state->growth_per_group();
  }
  return cost;
}

}  // namespace tenfold::engine
