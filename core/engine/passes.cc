#include "tenfold/core/engine/passes.h"

#include "tenfold/core/engine/executor.h"
#include "tenfold/core/exec/tasks.h"
#include "tenfold/core/planner/cost.h"

namespace tenfold::engine {
namespace {

// The groups of a box of the input that have some of the labels, numbered in the result's order.
class GroupBox {
 public:
  GroupBox(const Plan& plan, const graph::Box& box, Range labels) {
    const Dims steps = PlaceSteps(plan, plan.shape);
    for (size_t axis = 0; axis < plan.shape.size(); ++axis) {
      if (plan.reduced[axis]) continue;
      AddSide({steps[axis], plan.shape[axis], {box.origin[axis], box.shape[axis]}});
    }
    AddSide({steps.back(), plan.labels.value_or(1), labels});
    std::ranges::sort(sides_, std::greater(), &Side::step);
    for (const Side& side : sides_) {
      places_.AddAxis(side.range.count, side.step);
      places_ = places_.MovedBy(side.range.first * side.step);
      size_ *= side.range.count;
    }
  }

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const Walk& places() const { return places_; }

  [[nodiscard]] int64_t NumberOf(int64_t place) const {
    int64_t number = 0;
    for (const Side& side : sides_) {
      const int64_t index = place / side.step - side.range.first;
      if (index < 0 || index >= side.range.count) return -1;
      number = number * side.range.count + index;
      place %= side.step;
    }
    return number;
  }

 private:
  struct Side {
    int64_t step;
    int64_t extent;
    Range range;
  };
  void AddSide(const Side& side) {
    if (side.extent > 1) sides_.push_back(side);
  }

  absl::InlinedVector<Side, 4> sides_;
  Walk places_;
  int64_t size_ = 1;
};

// The plan of only the outputs that need passes.
Plan LatePart(const Program& program) {
  Plan plan = program.plan;
  plan.outputs.clear();
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (program.outputs[i].is_late) plan.outputs.push_back(program.plan.outputs[i]);
  }
  return plan;
}

Program Feeding(Program program, const std::shared_ptr<ops::Passes>& passes) {
  for (const Program::Output& output : program.outputs) {
    if (output.is_late) program.states[output.states.front()].shared = passes;
  }
  return program;
}

class PassDriver {
 public:
  PassDriver(const Program& program, const Operands& operands, Finisher& finisher,
             const Context& context)
      : plan_(program.plan),
        operands_(operands),
        finisher_(finisher),
        context_(planner::ContextOfPasses(context)),
        passes_(planner::PassesFor(program, operands.nodes, context)),
        late_plan_(LatePart(program)),
        first_(Feeding(program, passes_)),
        later_(Feeding(Program(late_plan_, /*only_finishes=*/true), passes_)) {
    quiet_.on_progress = nullptr;
  }

  absl::Status Run() {
    if (plan_.group_count == 0) return absl::OkStatus();
    const int64_t most = std::max<int64_t>(passes_->ample_groups() / labels_, 1);
    TENFOLD_ASSIGN_OR_RETURN(
        const planner::Grid grid,
        planner::GridOfGroups(operands_.nodes, plan_.shape, plan_.reduced, most));
    for (int64_t number = 0; number < grid.size(); ++number) {
      TENFOLD_RETURN_IF_ERROR(ReduceBox(grid.BoxAt(grid.PositionOf(number))));
    }
    return absl::OkStatus();
  }

 private:
  // No cut of the input separates labels, so those that must wait their turn cost whole passes.
  absl::Status ReduceBox(const graph::Box& box) {
    Operands part = operands_;
    if (box.shape != plan_.shape)
      std::ranges::copy(graph::Slice(part.nodes, box), part.nodes.begin());
    const int64_t most = passes_->most_groups();
    for (int64_t label = 0; label < labels_; label += most) {
      const GroupBox groups(plan_, box, {label, std::min(most, labels_ - label)});
      passes_->Begin(groups.size(), [groups](int64_t place) { return groups.NumberOf(place); });
      TENFOLD_RETURN_IF_ERROR(TakePass(label == 0, part, box.origin, groups));
      TENFOLD_RETURN_IF_ERROR(
          passes_->TakeLaterPasses([&] { return TakePass(false, part, box.origin, groups); }));
      ops::Growth growth;
      const StateSet states(first_, 0, growth);
      TENFOLD_RETURN_IF_ERROR(ForEachRange(groups, [&](Range range) {
        return finisher_.WriteLate(states, groups.places(), range);
      }));
    }
    return absl::OkStatus();
  }

  absl::Status TakePass(bool is_first, const Operands& part, const Dims& origin,
                        const GroupBox& groups) {
    const auto sink = [&](const StateSet& states, int64_t first, const Walk& places, Range range) {
      return is_first ? finisher_.Write(states, first, places, range) : absl::OkStatus();
    };
    planner::Reader reader = planner::Reader::Reducing(is_first ? first_ : later_, part);
    reader.needs_whole_groups = false;
    TENFOLD_RETURN_IF_ERROR(
        Execute(std::move(reader), {.sink = sink, .origin = origin}, is_first ? context_ : quiet_));
    return ForEachRange(groups, [&](Range range) {
      passes_->EndPass(range);
      return absl::OkStatus();
    });
  }

  absl::Status ForEachRange(const GroupBox& groups, absl::FunctionRef<absl::Status(Range)> work) {
    constexpr int64_t kTasks = 64;
    const int64_t step = std::min(simd::CeilDiv(groups.size(), kTasks), simd::kMaxTileGroups);
    Tasks tasks(context_);
    tasks.ForEach(simd::CeilDiv(groups.size(), step), [&](int64_t task) {
      return work({task * step, std::min(step, groups.size() - task * step)});
    });
    return tasks.status();
  }

  const Plan& plan_;
  const Operands& operands_;
  Finisher& finisher_;
  const Context context_;
  Context quiet_ = context_;  // Progress counts each element once.
  const int64_t labels_ = plan_.labels.value_or(1);
  const std::shared_ptr<ops::Passes> passes_;
  const Plan late_plan_;
  const Program first_;
  const Program later_;
};

}  // namespace

absl::Status ReduceInPasses(const Program& program, const Operands& operands, Finisher& finisher,
                            const Context& context) {
  return PassDriver(program, operands, finisher, context).Run();
}

}  // namespace tenfold::engine
