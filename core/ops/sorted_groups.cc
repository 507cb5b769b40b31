// The states of the ops that are read off a sorted group (sorted_group.h): mode, mad and weighted
// quantiles. A request's ops share one sort, and plain quantiles beside them use it too.
//
// An unlabelled group of up to kLongestWholeGroup elements arrives in one tile, and is sorted
// there. Any others are collected by passes, as many groups at a time as memory holds. If their
// sizes are not known, the first pass counts them. A group that does not fit even alone is paged
// (paged_group.h).

#include <atomic>
#include <optional>

#include "tenfold/core/ops/paged_group.h"
#include "tenfold/core/ops/quantile_value.h"
#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/tensor/float_modes.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::ops {
namespace {

// For each group, the values of all the plan's outputs that need whole groups, one after another.
class AnswerTable {
 public:
  explicit AnswerTable(const Plan& plan) : plan_(plan) {
    for (const OutputPlan& output : plan.outputs) {
      if (!HasTrait(output.op, kWholeGroups)) continue;
      outputs_.push_back(output);
      width_ += output.width;
    }
  }

  [[nodiscard]] int64_t bytes_per_group() const { return width_ * int64_t{sizeof(Answer)}; }
  void Resize(int64_t groups) { answers_.resize(groups * width_); }
  [[nodiscard]] std::span<Answer> Of(int64_t group) {
    return std::span(answers_).subspan(group * width_, width_);
  }
  [[nodiscard]] std::span<const Answer> Of(int64_t group) const {
    return std::span(answers_).subspan(group * width_, width_);
  }

  // Threads may fill different groups at once.
  void Fill(int64_t number, SortedGroup& group) {
    std::span<Answer> answers = Of(number);
    const simd::KeyOrder& order = group.format().order;
    if (group.size() == 0 ||
        (!plan_.weights && IsFloat(order.dtype) && order.IsNan(group.KeyAt(group.size() - 1)))) {
      std::ranges::fill(answers, kNan);
      return;
    }
    for (const OutputPlan& output : outputs_) {
      if (output.op == Op::kMode) {
        answers[0] = Mode(group);
      } else if (output.op == Op::kMad) {
        answers[0] = Mad(group, output.dtype);
      } else if (plan_.weights) {
        WeightedQuantiles(group, plan_, output, answers.first(output.width));
      } else {
        for (size_t slot = 0; const Quantile quantile : QuantilesOf(plan_, output.op)) {
          const QuantilePosition position = PositionOf(quantile, group.size());
          answers[slot++] =
              ValueBetween(order, group.KeyAt(position.rank), group.KeyAt(position.upper_rank()),
                           position.fraction, output.dtype);
        }
      }
      answers = answers.subspan(output.width);
    }
  }

  void Finish(const Finished& groups, Writer& out) const {
    int64_t slot = groups.slot;
    for (size_t i = 0; outputs_[i].op != groups.op; ++i) slot += outputs_[i].width;
    for (int64_t i = 0; i < groups.count; ++i) {
      // An empty group is marked as missing.
      if (groups.SizeOfGroup(i) > 0) PutAnswer(Of(groups.first + i)[slot], i, out);
    }
  }

 private:
  const Plan& plan_;
  absl::InlinedVector<OutputPlan, 4> outputs_;
  int64_t width_ = 0;
  std::vector<Answer> answers_;
};

class SortedInTiles final : public GroupwiseState<SortedInTiles> {
 public:
  SortedInTiles(const StateSpec& spec, int64_t groups)
      : GroupwiseState(spec, groups), format_(*spec.plan), answers_(*spec.plan) {
    answers_.Resize(groups);
  }

  void Update(Batch& batch, bool /*restart*/) override {
    assert(batch.depth() == spec().plan->group_size);
    if (batch.depth() == 0) return;
    const KeyedBatch keyed(batch, format_);
    std::byte* scratch =
        batch.workspace().converted[0].Reserve(batch.depth() * format_.element_size());
    for (int64_t number = 0; number < batch.groups(); ++number) {
      const KeyedElements elements = keyed.ElementsOf(number);
      elements.Sort(scratch);
      SortedGroup group(format_, elements);
      answers_.Fill(number, group);
    }
  }
  // A group comes in one tile, so there is never anything to merge it with.
  void MergeGroup(int64_t to, const SortedInTiles& other, int64_t from) {
    std::ranges::copy(other.answers_.Of(from), answers_.Of(to).begin());
  }
  [[nodiscard]] int64_t bytes_per_group() const override { return answers_.bytes_per_group(); }

  static void Finish(const Finished& groups, Writer& out) {
    groups.state<SortedInTiles>().answers_.Finish(groups, out);
  }

 private:
  KeyFormat format_;
  AnswerTable answers_;
};

// "Room" is a number of elements.
class SortingPasses final : public Passes {
 public:
  SortingPasses(const Plan& plan, const PassLimits& limits)
      : plan_(plan), format_(plan), answers_(plan) {
    constexpr int64_t kLeastRoom = 4096;  // Smaller pages would take too many passes.
    const int64_t labels = std::max<int64_t>(plan.labels.value_or(1), 1);
    const int64_t mean_bytes = SaturatingAdd(
        SaturatingMultiply(simd::CeilDiv(plan.group_size, labels), element_bytes()), group_bytes());
    ample_groups_ = std::max<int64_t>(limits.bytes / mean_bytes, 1);
    most_groups_ = std::max(ample_groups_, std::min(labels, limits.most_bytes / 2 / group_bytes()));
    const int64_t points = std::max<int64_t>(std::min(ample_groups_, plan.group_count) / labels, 1);
    const int64_t most_room = (limits.most_bytes - most_groups_ * group_bytes()) / element_bytes();
    room_ = std::min(SaturatingMultiply(points, plan.group_size), std::max(most_room, kLeastRoom));
  }

  [[nodiscard]] int64_t ample_groups() const override { return ample_groups_; }
  [[nodiscard]] int64_t most_groups() const override { return most_groups_; }
  [[nodiscard]] int64_t BytesFor(int64_t groups) const override {
    return groups * group_bytes() + room_ * element_bytes() +
           (plan_.group_size > room_ ? PagedGroup::BytesFor(room_) : 0);
  }

  void Begin(int64_t groups, std::function<int64_t(int64_t)> number_of) override {
    number_of_ = std::move(number_of);
    answers_.Resize(groups);
    if (elements_.keys == nullptr) {
      auto* memory = memory_.Allocate<std::byte>(room_ * element_bytes());
      elements_ = KeyedElements::In(memory, format_, room_);
      scratch_ = memory + room_ * format_.element_size();
    }
    groups_.clear();
    groups_.resize(groups);
    is_counting_ = plan_.labels.has_value();
    chosen_ = {};
    if (is_counting_) return;
    for (Group& group : groups_) group.size = plan_.group_size;
    ChooseFrom(0);
  }

  void Add(Batch& batch) {
    const int64_t* counts = batch.Counts();
    std::optional<KeyedBatch> keyed;
    for (int64_t i = 0; i < batch.groups(); ++i) {
      const int64_t present = counts != nullptr ? counts[i] : batch.depth();
      const int64_t number = present > 0 ? number_of_(batch.Place(i)) : -1;
      if (number < 0) continue;
      Group& group = groups_[number];
      if (is_counting_) std::atomic_ref(group.size) += present;
      if (!IsChosen(number)) continue;
      const KeyedElements elements = (keyed ? *keyed : keyed.emplace(batch, format_)).ElementsOf(i);
      if (paged_ != nullptr) {
        paged_->Add(elements);
      } else {
        RoomOf(group).Paste(std::atomic_ref(group.collected).fetch_add(elements.count), elements);
      }
    }
  }

  void EndPass(Range groups) override {
    if (paged_ != nullptr) return;
    for (int64_t number = groups.first; number < groups.first + groups.count; ++number) {
      if (!IsChosen(number)) continue;
      // The caller may have written to the input since it was counted.
      const Group& group = groups_[number];
      const KeyedElements elements =
          RoomOf(group).Slice({0, std::min(group.collected, group.size)});
      elements.Sort(scratch_ + group.start * format_.element_size());
      SortedGroup sorted(format_, elements);
      answers_.Fill(number, sorted);
    }
  }

  absl::Status TakeLaterPasses(TakePass take_pass) override {
    is_counting_ = false;
    for (int64_t next = chosen_.count; next < std::ssize(groups_); next += chosen_.count) {
      ChooseFrom(next);
      TENFOLD_RETURN_IF_ERROR(chosen_.count > 0 ? take_pass() : Page(next, take_pass));
    }
    return absl::OkStatus();
  }

  [[nodiscard]] const AnswerTable& answers() const { return answers_; }

 private:
  struct Group {
    int64_t size = 0;   // The most elements that it has.
    int64_t start = 0;  // Of its room.
    int64_t collected = 0;
  };

  // Sorting needs a second copy of the elements.
  [[nodiscard]] int64_t element_bytes() const { return 2 * format_.element_size(); }
  [[nodiscard]] int64_t group_bytes() const {
    return int64_t{sizeof(Group)} + answers_.bytes_per_group();
  }
  [[nodiscard]] bool IsChosen(int64_t number) const {
    return number >= chosen_.first && number < chosen_.first + chosen_.count;
  }
  [[nodiscard]] KeyedElements RoomOf(const Group& group) const {
    return elements_.Slice({group.start, group.size});
  }

  // As many groups as fit, which may be none.
  void ChooseFrom(int64_t first) {
    int64_t end = first;
    for (int64_t used = 0; end < std::ssize(groups_) && groups_[end].size <= room_ - used; ++end) {
      groups_[end].start = used;
      used += groups_[end].size;
    }
    chosen_ = {first, end - first};
  }

  absl::Status Page(int64_t number, const TakePass& take_pass) {
    const DefaultFloatEnvironment environment;
    PagedGroup group(format_, elements_, scratch_, take_pass);
    chosen_ = {number, 1};
    paged_ = &group;
    group.Count();
    answers_.Fill(number, group);
    paged_ = nullptr;
    return group.status();
  }

  const Plan& plan_;
  KeyFormat format_;
  AnswerTable answers_;
  int64_t ample_groups_;
  int64_t most_groups_;
  int64_t room_;
  ColumnMemory memory_;
  KeyedElements elements_;
  std::byte* scratch_ = nullptr;  // For sorting them.
  std::function<int64_t(int64_t)> number_of_;
  std::vector<Group> groups_;

  // What the current pass does: it counts every group, or takes the elements of the chosen ones.
  bool is_counting_ = false;
  Range chosen_;
  PagedGroup* paged_ = nullptr;  // If it is set, it is the one that is chosen.
};

// A state that holds nothing. It hands each tile to the passes, which all the threads share.
class SortingFeed final : public State {
 public:
  SortingFeed(const StateSpec& spec, int64_t groups) : State(spec, groups) {}

  void Update(Batch& batch, bool /*restart*/) override { passes().Add(batch); }
  void Merge(const State& /*other*/, MergeRange /*range*/) override {}

  static void Finish(const Finished& groups, Writer& out) {
    groups.state<SortingFeed>().passes().answers().Finish(groups, out);
  }

 private:
  [[nodiscard]] SortingPasses& passes() const {
    return static_cast<SortingPasses&>(*static_cast<Passes*>(spec().shared.get()));
  }
};

std::shared_ptr<Passes> MakeSortingPasses(const Plan& plan, const PassLimits& limits) {
  return std::make_shared<SortingPasses>(plan, limits);
}

}  // namespace

Recipe SortedGroupsRecipe(const Plan& plan, const OutputPlan& /*output*/) {
  StateSpec spec = {.make = MakeState<SortingFeed>,
                    .dtype = WorkingDType(plan.dtype),
                    .working_size = KeyFormat(plan).key_size(),
                    .rereads = true};
  if (plan.labels || plan.group_size > kLongestWholeGroup) {
    return {.states = {spec}, .finish = SortingFeed::Finish, .make_passes = MakeSortingPasses};
  }
  spec.make = MakeState<SortedInTiles>;
  spec.wants_whole_groups = kLongestWholeGroup;
  return {{spec}, SortedInTiles::Finish};
}

}  // namespace tenfold::ops
