#include "tenfold/core/tile/program.h"

#include <algorithm>

#include "tenfold/core/aggregate/count.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::engine {

Program::Program(const Plan& plan, bool only_finishes)
    : plan(plan), working_size(SizeOf(plan.dtype)), only_finishes(only_finishes) {
  if (plan.missing) missing = std::make_shared<graph::MissingRule>(*plan.missing, plan.dtype);
  if (missing != nullptr && missing->is_empty()) missing = nullptr;
  for (const OutputPlan& output : plan.outputs) {
    ops::Recipe recipe = ops::RecipeFor(plan, output);
    outputs.push_back({{}, recipe.finish, recipe.make_passes != nullptr});
    if (recipe.make_passes != nullptr) make_passes = recipe.make_passes;
    for (ops::StateSpec& spec : recipe.states) {
      spec.plan = &plan;
      const auto index = static_cast<size_t>(std::ranges::find(states, spec) - states.begin());
      if (index == states.size()) states.push_back(spec);
      outputs.back().states.push_back(index);
      working_size = std::max(working_size, spec.working_size);
      is_sequential |= spec.is_sequential;
      if (!plan.labels) whole_group_size = std::max(whole_group_size, spec.wants_whole_groups);
    }
    needs_indices |= NeedsIndices(output.op);
    // The logarithm is all that is inexact in log_sum.
    is_exact &= (!HasTrait(output.op, kInexact) || output.op == Op::kLogSum) &&
                !(output.op == Op::kL1 && IsComplex(plan.dtype));
  }
  is_exact &= !is_sequential;
  if (plan.missing || states.empty()) {
    states.push_back({.make = ops::MakeState<ops::Counts>, .dtype = DType::kInt64});
  }
  if (plan.labels) spill_grants = std::make_shared<SpillGrants>();
  ops::Growth growth;
  for (const ops::StateSpec& spec : states) {
    const std::unique_ptr<ops::State> empty = spec.make(spec, 0, growth);
    bytes_per_group += empty->bytes_per_group();
    most_growth += empty->most_growth();
  }
}

int64_t Program::MostBytes(int64_t groups, int64_t elements) const {
  return SaturatingAdd(SaturatingMultiply(groups, bytes_per_group + most_growth.per_group),
                       std::min(SaturatingMultiply(groups, most_growth.spills_per_group),
                                SaturatingMultiply(elements, most_growth.spills_per_element)));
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

void StateSet::Merge(const StateSet& other, ops::MergeRange range) {
  for (size_t i = 0; i < states_.size(); ++i) states_[i]->Merge(*other.states_[i], range);
}

void StateSet::Merge(const StateSet& other, int64_t first, const Walk& places, Range groups,
                     Range span) {
  places.ForEachRun(groups, [&](Range run, int64_t place) {
    Merge(other, {first + run.first, place, places.step(), run.count, /*follows=*/false, span});
  });
}

void StateSet::Clear(int64_t groups) {
  for (const auto& state : states_) state->Clear(groups);
}

}  // namespace tenfold::engine
