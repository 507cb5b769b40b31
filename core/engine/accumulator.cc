#include "tenfold/core/engine/accumulator.h"

#include <forward_list>
#include <functional>

#include "tenfold/core/engine/executor.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tile/finisher.h"

namespace tenfold {

struct Accumulator::Impl {
  Impl(Plan plan_in, Context context_in)
      : plan(std::move(plan_in)),
        context(std::move(context_in)),
        program(plan),
        growth{context.reserve_memory},
        states(program, plan.group_count, growth) {}

  // Calls `work` for every group, at most kMaxTileGroups at a time.
  absl::Status ForEachGroup(absl::FunctionRef<absl::Status(Range)> work) const {
    constexpr int64_t kGroupsPerTask = 32 * simd::kMaxTileGroups;
    engine::Tasks tasks(context);
    tasks.ForEach(simd::CeilDiv(plan.group_count, kGroupsPerTask), [&](int64_t task) {
      const int64_t end = std::min((task + 1) * kGroupsPerTask, plan.group_count);
      for (int64_t first = task * kGroupsPerTask; first < end; first += simd::kMaxTileGroups) {
        TENFOLD_RETURN_IF_ERROR(work({first, std::min(simd::kMaxTileGroups, end - first)}));
      }
      return absl::OkStatus();
    });
    return tasks.status();
  }

  [[nodiscard]] absl::Status CheckAccumulates() const {
    if (program.make_passes == nullptr && program.whole_group_size == 0) return absl::OkStatus();
    return InvalidField(
        "spec.ops",
        "an exact median, quantile, mode or mad needs all of a group's elements, so it cannot "
        "be accumulated from blocks; reduce the whole tensor, or use a histogram");
  }

  // Takes the states of a block's groups.
  using Merger = std::function<absl::Status(const engine::StateSet&, int64_t, const Walk&, Range)>;
  Merger MergerOf(const Dims& block_shape, const Dims& origin) {
    const Dims steps = engine::IndexSteps(plan);
    Range span = {0, 1};
    for (size_t axis = 0; axis < origin.size(); ++axis) {
      span.first += origin[axis] * steps[axis];
      if (plan.reduced[axis]) span.count *= block_shape[axis];
    }
    return [this, span](const engine::StateSet& block, int64_t first, const Walk& places,
                        Range groups) {
      states.Merge(block, first, places, groups, span);
      return growth.status();
    };
  }

  const Plan plan;
  const Context context;
  const engine::Program program;
  ops::Growth growth;
  engine::StateSet states;
  std::forward_list<Merger> lent_mergers;  // A Destination only refers to its sink.
};

int64_t Accumulator::MemoryFor(const Plan& plan) {
  return SaturatingMultiply(plan.group_count, engine::Program(plan).bytes_per_group);
}

int64_t Accumulator::WorkingBytes(const Plan& plan, const Input& block, const Context& context) {
  const engine::Program program(plan);
  const absl::StatusOr<engine::Operands> operands = engine::OperandsOf(program, block);
  if (!operands.ok()) return 0;
  return planner::MakeSchedule({planner::Reader::Reducing(program, *operands)}, context.threads(),
                               context)
      .working_bytes();
}

Accumulator::Accumulator(Plan plan, Context context)
    : impl_(std::make_unique<Impl>(std::move(plan), std::move(context))) {}
Accumulator::Accumulator(Accumulator&&) noexcept = default;
Accumulator& Accumulator::operator=(Accumulator&&) noexcept = default;
Accumulator::~Accumulator() = default;

const Plan& Accumulator::plan() const { return impl_->plan; }

absl::Status Accumulator::Update(const Input& block, const Dims& origin) {
  TENFOLD_RETURN_IF_ERROR(impl_->CheckAccumulates());
  TENFOLD_ASSIGN_OR_RETURN(const engine::Operands operands,
                           engine::OperandsOf(impl_->program, block));
  const Impl::Merger merge = impl_->MergerOf(operands.shape(), origin);
  return engine::Execute(planner::Reader::Reducing(impl_->program, operands),
                         {.sink = merge, .origin = origin}, impl_->context);
}

engine::Destination Accumulator::DestinationOf(const Dims& block_shape, const Dims& origin) {
  return {.sink = impl_->lent_mergers.emplace_front(impl_->MergerOf(block_shape, origin)),
          .origin = origin};
}

absl::Status Accumulator::Merge(const Accumulator& other) {
  return impl_->ForEachGroup([&](Range groups) {
    impl_->states.Merge(other.impl_->states, {groups.first, groups.first, 1, groups.count});
    return impl_->growth.status();
  });
}

absl::StatusOr<Result> Accumulator::Finish(std::optional<int64_t> group_size) const {
  TENFOLD_RETURN_IF_ERROR(impl_->CheckAccumulates());
  TENFOLD_RETURN_IF_ERROR(impl_->growth.status());
  Plan plan = impl_->plan;
  plan.group_size = group_size.value_or(plan.group_size);
  const engine::Program program(plan);
  engine::Finisher finisher(program);
  Walk places;
  places.AddAxis(impl_->plan.group_count, 1);
  TENFOLD_RETURN_IF_ERROR(impl_->ForEachGroup(
      [&](Range groups) { return finisher.Write(impl_->states, groups.first, places, groups); }));
  return std::move(finisher).Take();
}

const engine::Program& Accumulator::program() const { return impl_->program; }

std::span<const std::unique_ptr<ops::State>> Accumulator::states() const {
  return impl_->states.states();
}

absl::Status Accumulator::GrowthStatus() const { return impl_->growth.status(); }

}  // namespace tenfold
