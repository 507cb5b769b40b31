// Runs along a reduced axis. Their states are those of a partial result with that axis open, so
// they do not depend on how long it is.
#include <algorithm>
#include <deque>
#include <utility>

#include "tenfold/core/engine/executor.h"
#include "tenfold/core/engine/partial.h"
#include "tenfold/core/reuse/runs.h"
#include "tenfold/core/tensor/float_modes.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::reuse {
namespace {

class StateRuns final : public Runs {
 public:
  StateRuns(std::vector<BoundReduction> reductions, const Context& context, size_t axis)
      : Runs(std::move(reductions), context, axis) {}

 private:
  std::optional<std::vector<Plan>> LastingPlans() override {
    for (const auto& [plan, input] : reductions_) {
      Placement placement = {plan.shape, Dims(plan.shape.size(), 0)};
      placement.full_shape[axis_] = kOpenExtent;
      absl::StatusOr<Plan> open =
          Partial::PlanFor(SpecOf(plan), plan.dtype, plan.shape, placement, RolesOf(plan));
      if (!open.ok()) return std::nullopt;
      Plan closed = *open;
      closed.shape = plan.shape;
      closed.group_size = plan.group_size;
      if (closed != plan) return std::nullopt;
      state_bytes_ = SaturatingAdd(state_bytes_, Accumulator::MemoryFor(*open));
      plans_.push_back(*std::move(open));
    }
    return plans_;
  }

  [[nodiscard]] int64_t state_bytes() const override { return state_bytes_; }

  // Each piece that is read has states, and then their saved form. One more is for loading.
  [[nodiscard]] int64_t held_bytes() const {
    return state_bytes_ * (2 * std::ranges::count_if(pieces_, &Piece::is_read) + 2);
  }

  absl::Status PlanReads() override {
    std::vector<planner::Reader> readers;
    for (const Piece& piece : pieces_) {
      for (size_t at = 0; piece.is_read() && at < plans_.size(); ++at) {
        const engine::Program& program = programs_.emplace_back(plans_[at]);
        TENFOLD_ASSIGN_OR_RETURN(const engine::Operands operands,
                                 engine::OperandsOf(program, InputOf(at, piece.unread, piece.end)));
        readers.push_back(planner::Reader::Reducing(program, operands));
      }
    }
    reading_.memory_bytes -= held_bytes();
    if (readers.empty()) return absl::OkStatus();
    schedule_ = planner::MakeSchedule(std::move(readers), reading_.threads(), reading_);
    return absl::OkStatus();
  }

  [[nodiscard]] int64_t reading_bytes() const override {
    return SaturatingAdd(schedule_.working_bytes(), held_bytes());
  }

  Results ReadAndJoin(std::vector<NewEntry>& entries) override {
    std::deque<Accumulator> read;
    std::vector<engine::Destination> destinations;
    for (const Piece& piece : pieces_) {
      Dims origin(plans_[0].shape.size(), 0);
      Dims shape = reductions_[0].plan.shape;
      origin[axis_] = piece.unread;
      shape[axis_] = piece.end - piece.unread;
      for (size_t at = 0; piece.is_read() && at < plans_.size(); ++at) {
        destinations.push_back(
            read.emplace_back(plans_[at], context_).DestinationOf(shape, origin));
      }
    }
    const std::vector<absl::Status> outcomes = engine::Execute(schedule_, destinations, reading_);

    std::vector<absl::Status> statuses(plans_.size());
    for (size_t at = 0; at < outcomes.size(); ++at)
      statuses[at % plans_.size()].Update(outcomes[at]);
    std::vector<std::optional<Accumulator>> totals(plans_.size());
    for (const Piece& piece : pieces_) {
      const std::shared_ptr<cache::Entry> entry = StartEntry(piece, entries);
      for (size_t at = 0; at < plans_.size(); ++at) {
        std::optional<Accumulator> states;
        if (piece.is_read()) {
          states = std::move(read.front());
          read.pop_front();
        }
        if (statuses[at].ok()) statuses[at] = Join(piece, at, states, entry.get(), totals[at]);
      }
    }
    Results results;
    for (size_t at = 0; at < plans_.size(); ++at) {
      results.push_back(statuses[at].ok() ? totals[at]->Finish(reductions_[at].plan.group_size)
                                          : statuses[at]);
    }
    return results;
  }

  static absl::Status MergeInto(std::optional<Accumulator>& total, Accumulator part) {
    if (total) return total->Merge(part);
    total = std::move(part);
    return absl::OkStatus();
  }

  // Completes one reduction's `states` for a piece, saves them if there is an entry, and moves them
  // into the total.
  absl::Status Join(const Piece& piece, size_t reduction, std::optional<Accumulator>& states,
                    cache::Entry* entry, std::optional<Accumulator>& total) const {
    if (piece.cached != nullptr) {
      TENFOLD_ASSIGN_OR_RETURN(Accumulator cached, Load(*piece.cached, reduction));
      TENFOLD_RETURN_IF_ERROR(MergeInto(states, std::move(cached)));
    }
    if (entry != nullptr) {
      const auto saved = std::make_shared<std::string>();
      saved->reserve(Accumulator::MemoryFor(plans_[reduction]));
      for (const std::unique_ptr<ops::State>& state : states->states()) state->Save(*saved);
      saved->shrink_to_fit();
      entry->tensors.push_back({Layout::RowMajor(DType::kUint8, {std::ssize(*saved)}),
                                MemorySource(std::as_bytes(std::span(*saved)), saved)});
    }
    return MergeInto(total, *std::move(states));
  }

  [[nodiscard]] absl::StatusOr<Accumulator> Load(const cache::Entry& entry,
                                                 size_t reduction) const {
    const DefaultFloatEnvironment environment;
    Accumulator states(plans_[reduction], context_);
    const ByteSource& saved = *entry.tensors.at(reduction).bytes;
    std::string_view bytes(reinterpret_cast<const char*>(saved.InPlace(0, saved.size())),
                           saved.size());
    const ops::LoadLimits limits = {reductions_[reduction].plan.group_size,
                                    plans_[reduction].group_size};
    const bool is_loaded = std::ranges::all_of(
        states.states(), [&](const auto& state) { return state->Load(bytes, limits); });
    TENFOLD_RETURN_IF_ERROR(states.GrowthStatus());
    if (is_loaded && bytes.empty()) return states;
    return absl::InternalError("a cached state is not what its key says");
  }

  std::vector<Plan> plans_;  // With the axis open.
  int64_t state_bytes_ = 0;
  Context reading_ = context_;  // With the memory that the states leave.
  std::deque<engine::Program> programs_;
  planner::Schedule schedule_;
};

}  // namespace

std::unique_ptr<Runs> RunsOfStates(std::vector<BoundReduction> reductions, const Context& context,
                                   size_t axis) {
  return std::make_unique<StateRuns>(std::move(reductions), context, axis);
}

}  // namespace tenfold::reuse
