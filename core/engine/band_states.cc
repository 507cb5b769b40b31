#include "tenfold/core/engine/band_states.h"

#include <mutex>

#include "tenfold/core/planner/cost.h"

namespace tenfold::engine {
namespace {

// Merging this many groups takes ten times as long as taking their lock.
constexpr int64_t kGroupsPerStripe = 256;

// The labels that occur, in rising order.
std::vector<int32_t> DistinctLabels(std::span<const int32_t> codes) {
  std::vector<int32_t> labels;
  for (const int32_t code : codes) {
    if (code >= 0 && (labels.empty() || labels.back() != code)) labels.push_back(code);
  }
  std::ranges::sort(labels);
  labels.erase(std::ranges::unique(labels).begin(), labels.end());
  return labels;
}

}  // namespace

// Group g of the band with the slab's label l is number l * (the band's groups) + g.
struct BandStates::Slab {
  explicit Slab(BandStates& owner) : owner(owner) {}
  ~Slab() { owner.spare_bytes_ += grown_bytes; }

  StateSet& States(int64_t groups) {
    std::call_once(allocated, [&] { states.emplace(owner.program_, groups, growth); });
    return *states;
  }

  bool Reserve(int64_t bytes) {
    const bool has_spare = owner.spare_bytes_.fetch_sub(bytes) >= bytes;
    if (!has_spare) owner.spare_bytes_ += bytes;
    const auto& ask = owner.context_.reserve_memory;
    if (!has_spare && ask && !ask(bytes)) return false;
    grown_bytes += bytes;
    return true;
  }

  BandStates& owner;
  std::atomic<int64_t> grown_bytes = 0;
  ops::Growth growth{[this](int64_t bytes) { return Reserve(bytes); }};
  std::once_flag allocated;
  std::optional<StateSet> states;
  std::atomic<int64_t> blocks_done = 0;
};

// One block's visit to its band.
class BandStates::Visit {
 public:
  Visit(BandStates& all, const Dims& position, const graph::Box& box)
      : all_(all),
        plan_(all.program_.plan),
        grid_(*all.member_.grid),
        position_(position),
        box_(box) {
    for (const int64_t axis : grid_.order) {
      if (!plan_.reduced[axis]) band_ = band_ * grid_.counts[axis] + position[axis];
    }
    steps_.assign(box.shape.size() + 1, 0);
    for (auto axis = grid_.order.rbegin(); axis != grid_.order.rend(); ++axis) {
      if (!plan_.reduced[*axis]) steps_[*axis] = std::exchange(groups_, groups_ * box.shape[*axis]);
    }
    steps_.back() = groups_;
    for (size_t axis = 0; axis < all.destination_.origin.size(); ++axis) {
      origin_[axis] += all.destination_.origin[axis];
    }
  }

  absl::Status Run(Operands block, const Context& context) {
    static const std::vector<Touch> kOnlySlab = {{0, 0}};
    touches_ = known_ != nullptr ? all_.touches_[position_[known_->axis()]] : std::span(kOnlySlab);
    for (const Touch& touch : touches_) slabs_.push_back(Enter(touch.slab));
    TENFOLD_RETURN_IF_ERROR(known_ != nullptr ? SweepOwnLabels(std::move(block), context)
                                              : SweepIntoSlabs(all_.program_, block, context));
    for (size_t i = 0; i < touches_.size(); ++i) {
      TENFOLD_RETURN_IF_ERROR(Leave(touches_[i], std::move(slabs_[i])));
    }
    return known_ != nullptr && is_first_of_band() ? DeliverUnusedSlabs() : absl::OkStatus();
  }

 private:
  [[nodiscard]] int64_t KeyOf(int64_t slab) const { return band_ * all_.slab_count_ + slab; }
  [[nodiscard]] Range LabelsOf(int64_t slab) const {
    const int64_t first = slab * all_.labels_per_slab_;
    return {first, std::min(all_.labels_per_slab_, all_.labels_ - first)};
  }
  [[nodiscard]] bool is_first_of_band() const {
    return std::ranges::all_of(
        grid_.order, [&](int64_t axis) { return !plan_.reduced[axis] || position_[axis] == 0; });
  }

  std::shared_ptr<Slab> Enter(int64_t number) {
    std::shared_ptr<Slab> slab;
    if (all_.program_.is_exact) {
      const Lock lock(all_.mutex_);
      std::shared_ptr<Slab>& entry = all_.exact_slabs_[KeyOf(number)];
      slab = entry = entry != nullptr ? entry : std::make_shared<Slab>(all_);
    } else {
      slab = std::make_shared<Slab>(all_);
    }
    slab->States(LabelsOf(number).count * groups_);
    return slab;
  }

  // The block is swept with just its own labels, numbered from 0.
  absl::Status SweepOwnLabels(Operands block, const Context& context) {
    const size_t axis = known_->axis();
    const std::span<const int32_t> codes =
        known_->codes().subspan(box_.origin[axis], box_.shape[axis]);
    own_labels_ = DistinctLabels(codes);
    std::vector<int32_t> renumbered;
    renumbered.reserve(codes.size());
    for (const int32_t code : codes) {
      renumbered.push_back(
          code < 0 ? -1 : std::ranges::lower_bound(own_labels_, code) - own_labels_.begin());
    }
    block.nodes[Operands::kLabels] = planner::CodesAlong(axis, std::move(renumbered), box_.shape);
    Plan plan = plan_;
    plan.labels = std::ssize(own_labels_);
    if (own_labels_.empty() && context.on_progress) context.on_progress(ElementCount(box_.shape));
    Program program(plan, all_.program_.only_finishes);
    program.spill_grants = all_.program_.spill_grants;
    return SweepIntoSlabs(program, block, context);
  }

  absl::Status SweepIntoSlabs(const Program& program, const Operands& block,
                              const Context& context) {
    return Sweep(program, block, origin_, &steps_, context,
                 [&](const StateSet& states, int64_t first, const Walk& places, Range groups) {
                   places.ForEachRun(groups, [&](Range run, int64_t place) {
                     Merge(states, {first + run.first, place, places.step(), run.count});
                   });
                   return absl::OkStatus();
                 });
  }

  // The range's destination is numbered as in a slab, but by the block's own labels. It is cut
  // where it leaves a stripe, and where those labels' numbers differ from the slabs'.
  void Merge(const StateSet& states, ops::MergeRange range) {
    while (range.count > 0) {
      ops::MergeRange part = range;
      size_t touch = 0;
      if (known_ != nullptr) {
        const int64_t own = range.to / groups_;
        if ((range.to + (range.count - 1) * range.to_step) / groups_ != own) part.count = 1;
        const int64_t slab = own_labels_[own] / all_.labels_per_slab_;
        touch = std::ranges::lower_bound(touches_, slab, {}, &Touch::slab) - touches_.begin();
        part.to = own_labels_[own] % all_.labels_per_slab_ * groups_ + range.to % groups_;
      }
      StateSet& target = *slabs_[touch]->states;
      if (all_.program_.is_exact) {
        const int64_t before = part.to % kGroupsPerStripe;
        const int64_t room = part.to_step > 0 ? kGroupsPerStripe - 1 - before : before;
        part.count = std::min(part.count, room / std::max<int64_t>(std::abs(part.to_step), 1) + 1);
        const int64_t stripe = KeyOf(touches_[touch].slab) * 37 + part.to / kGroupsPerStripe;
        const Lock lock(all_.stripes_[stripe % all_.stripes_.size()].mutex);
        target.Merge(states, part);
      } else {
        target.Merge(states, part);
      }
      range = {range.from + part.count, range.to + part.count * range.to_step, range.to_step,
               range.count - part.count};
    }
  }

  // The last block to leave a slab delivers it.
  absl::Status Leave(const Touch& touch, std::shared_ptr<Slab> slab) {
    TENFOLD_RETURN_IF_ERROR(slab->growth.status());
    int64_t index = 0;  // Of this block among the slab's,
    int64_t count = 1;  // of which there are this many.
    for (const int64_t axis : grid_.order) {
      if (!plan_.reduced[axis]) continue;
      const bool has_labels = known_ != nullptr && std::cmp_equal(axis, known_->axis());
      const int64_t along = has_labels ? all_.blocks_of_slab_[touch.slab] : grid_.counts[axis];
      index = index * along + (has_labels ? touch.rank : position_[axis]);
      count *= along;
    }
    if (all_.program_.is_exact) {
      if (++slab->blocks_done < count) return absl::OkStatus();
      const Lock lock(all_.mutex_);
      all_.exact_slabs_.erase(KeyOf(touch.slab));
    } else {
      const ops::MergeRange all = {0, 0, 1, LabelsOf(touch.slab).count * groups_, /*follows=*/true};
      const auto merge = [&](const auto& left, const auto& right) {
        if (right->growth.refused) left->growth.refused = true;
        left->states->Merge(*right->states, all);
      };
      slab = all_.inexact_slabs_.Add(KeyOf(touch.slab), index, count, std::move(slab), merge)
                 .value_or(nullptr);
      if (slab == nullptr) return absl::OkStatus();
    }
    TENFOLD_RETURN_IF_ERROR(slab->growth.status());
    return Deliver(touch.slab, *slab->states);
  }

  absl::Status DeliverUnusedSlabs() {
    Slab empty(all_);
    for (int64_t slab = 0; slab < all_.slab_count_; ++slab) {
      if (all_.blocks_of_slab_[slab] > 0) continue;
      TENFOLD_RETURN_IF_ERROR(Deliver(slab, empty.States(all_.labels_per_slab_ * groups_)));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] absl::Status Deliver(int64_t slab, const StateSet& states) const {
    const Range labels = LabelsOf(slab);
    const Dims steps = PlaceSteps(plan_, plan_.shape);
    int64_t first = labels.first * steps.back();
    for (const int64_t axis : grid_.order) first += origin_[axis] * steps[axis];
    Walk places(first);
    places.AddAxis(labels.count, steps.back());
    for (const int64_t axis : grid_.order) {
      if (!plan_.reduced[axis]) places.AddAxis(box_.shape[axis], steps[axis]);
    }
    return DeliverAll(states, places, labels.count * groups_,
                      [&](const StateSet& set, int64_t from, const Walk& walk, Range groups) {
                        return all_.destination_.Deliver(set, from, walk, groups);
                      });
  }

  BandStates& all_;
  const Plan& plan_;
  const planner::Grid& grid_;
  const planner::AxisLabels* const known_ = all_.member_.reader.labels.get();
  const Dims& position_;
  const graph::Box& box_;
  Dims origin_ = box_.origin;  // In the plan's tensor.
  int64_t band_ = 0;
  int64_t groups_ = 1;  // Of the band, for each label.
  Dims steps_;          // In a slab's numbering, for each axis and then for a label.
  std::vector<int32_t> own_labels_;
  std::span<const Touch> touches_;
  std::vector<std::shared_ptr<Slab>> slabs_;  // One for each of touches_.
};

BandStates::BandStates(const planner::Member& member, const Destination& destination,
                       const Context& context)
    : member_(member),
      program_(*member.reader.program),
      destination_(destination),
      context_(context),
      labels_(program_.plan.labels.value_or(1)),
      labels_per_slab_(planner::LabelsPerSlab(member)),
      slab_count_(std::max<int64_t>(simd::CeilDiv(labels_, labels_per_slab_), 1)) {
  const planner::AxisLabels* known = member.reader.labels.get();
  if (known == nullptr) return;
  blocks_of_slab_.resize(slab_count_);
  const std::vector<int64_t>& cuts = member.grid->cuts[known->axis()];
  for (size_t block = 0; block + 1 < cuts.size(); ++block) {
    std::vector<Touch>& touches = touches_.emplace_back();
    for (const int32_t label :
         DistinctLabels(known->codes().subspan(cuts[block], cuts[block + 1] - cuts[block]))) {
      const int64_t slab = label / labels_per_slab_;
      if (touches.empty() || touches.back().slab != slab)
        touches.push_back({slab, blocks_of_slab_[slab]++});
    }
  }
}

BandStates::~BandStates() = default;

absl::Status BandStates::Add(const Dims& position, const graph::Box& box, Operands block,
                             const Context& context) {
  return Visit(*this, position, box).Run(std::move(block), context);
}

}  // namespace tenfold::engine
