// longest_run and count_runs.
//
// A stretch of a group is summed up by its own value and the runs at its two ends, which is all
// that joining it to a neighbour takes (run_stretch.h). The engine merges neighbours first where it
// can, so a group has one stretch as a rule. Partial states may come in any order. A stretch that
// has no neighbour yet then waits in a map, until the part between them arrives.

#include <map>
#include <mutex>
#include <utility>

#include "tenfold/core/aggregate/holds_indices.h"
#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/ops/run_stretch.h"
#include "tenfold/core/simd/keys.h"

namespace tenfold::ops {
namespace {

// Joins next(i) to the end of group i's stretch.
template <typename Next>
TENFOLD_VECTORIZED void JoinEach(const RunRule rule, const Next next, int64_t count,
                                 int64_t* __restrict first, int64_t* __restrict end,
                                 int64_t* __restrict head, int64_t* __restrict tail,
                                 int64_t* __restrict value) {
  for (int64_t i = 0; i < count; ++i) {
    const RunStretch joined = rule.Join({first[i], end[i], head[i], tail[i], value[i]}, next(i));
    first[i] = joined.first;
    end[i] = joined.end;
    head[i] = joined.head;
    tail[i] = joined.tail;
    value[i] = joined.value;
  }
}

// A stretch for each group.
struct RunColumns {
  int64_t* first;
  int64_t* end;
  int64_t* head;
  int64_t* tail;
  int64_t* value;

  [[nodiscard]] RunStretch At(int64_t i) const {
    return {first[i], end[i], head[i], tail[i], value[i]};
  }
  void Set(int64_t i, const RunStretch& stretch) const {
    first[i] = stretch.first;
    end[i] = stretch.end;
    head[i] = stretch.head;
    tail[i] = stretch.tail;
    value[i] = stretch.value;
  }
};

class Runs final : public State, public HoldsIndices {
 public:
  static constexpr unsigned kCounts = 1;  // The flag of count_runs.

  Runs(const StateSpec& spec, int64_t groups, Growth& growth)
      : State(spec, groups), growth_(growth) {}

  void Update(Batch& batch, bool restart) override {
    constexpr int64_t kRowsWorthTurning = 8;
    if (restart) Clear(batch.groups());
    const Tile truths = TruthsOf(batch, spec().plan->dtype);
    const Indices& indices = batch.indices();
    const int64_t first = indices.At(0, 0);
    const int64_t end = indices.At(0, truths.depth() - 1) + 1;
    if (truths.by_rows && end - first == truths.length) {
      for (int64_t row = 0; row < truths.lines; ++row) {
        Append(row, StretchOfRow(truths, row, first, rule_));
      }
    } else if (truths.by_rows && truths.lines < kRowsWorthTurning) {
      for (int64_t row = 0; row < truths.lines; ++row) {
        for (int64_t i = 0; i < truths.length; ++i) {
          Append(row, rule_.OfElement(indices.At(0, i), truths.Cell<uint8_t>(row, i)));
        }
      }
    } else {
      Workspace& workspace = batch.workspace();
      const Summary<uint16_t> found =
          StretchesOfColumns(simd::Oriented(truths, 1, false, workspace.converted[1]), indices,
                             rule_, workspace.summary);
      AppendEach({0, truths.groups()}, [=](int64_t i) {
        return RunStretch{first, end, found[0][i], found[1][i], found[2][i]};
      });
    }
  }

  [[nodiscard]] bool can_scatter() const override { return true; }
  void Scatter(Batch& row, simd::Targets targets) override {
    const Tile truths = TruthsOf(row, spec().plan->dtype);
    for (int64_t i = 0; i < truths.length; ++i) {
      Append(targets[i], rule_.OfElement(row.indices().At(0, i), truths.Cell<uint8_t>(0, i)));
    }
  }

  void Merge(const State& other, MergeRange range) override {
    const auto& runs = static_cast<const Runs&>(other);
    const RunColumns theirs = runs.columns_;
    const int64_t from = range.from;
    if (range.to_step == 1 && !has_waiting_ && !runs.has_waiting_ && range.span.count == 0 &&
        (range.follows || AreEmpty({range.to, range.count}))) {
      return AppendEach({range.to, range.count}, [=](int64_t i) { return theirs.At(from + i); });
    }
    for (int64_t i = 0; i < range.count; ++i) {
      const int64_t group = range.to + i * range.to_step;
      if (range.span.count > 0) {
        Insert(group, Widened(runs.Whole(from + i), range.span));
      } else if (range.follows && !has_waiting_) {
        Append(group, runs.Whole(from + i));
      } else {
        Insert(group, theirs.At(from + i));
        if (!runs.has_waiting_) continue;
        for (const auto& [first, stretch] : runs.waiting_[from + i]) Insert(group, stretch);
      }
    }
  }

  void MoveIndices(int64_t distance) override {
    const auto moved = [distance](RunStretch stretch) {
      if (stretch.length() == 0) return stretch;
      stretch.first = Moved(stretch.first, distance);
      stretch.end = Moved(stretch.end, distance);
      return stretch;
    };
    for (int64_t group = 0; group < groups(); ++group)
      columns_.Set(group, moved(columns_.At(group)));
    for (Waiting& stretches : waiting_) {
      for (Waiting old = std::exchange(stretches, {}); !old.empty();) {
        auto node = old.extract(old.begin());
        node.mapped() = moved(node.mapped());
        node.key() = node.mapped().first;
        stretches.insert(std::move(node));
      }
    }
  }

  void Clear(int64_t groups) override {
    State::Clear(groups);
    for (int64_t group = 0; has_waiting_ && group < groups; ++group) waiting_[group].clear();
  }

  // The columns, then the number of waiting stretches, and each one after its group.
  void Save(std::string& out) const override {
    State::Save(out);
    const auto append = [&out](const auto& value) {
      out.append(reinterpret_cast<const char*>(&value), sizeof(value));
    };
    uint64_t count = 0;
    for (const Waiting& stretches : waiting_) count += stretches.size();
    append(count);
    for (int64_t group = 0; group < std::ssize(waiting_); ++group) {
      for (const auto& [first, stretch] : waiting_[group]) {
        append(group);
        append(stretch);
      }
    }
  }

  bool Load(std::string_view& bytes, const LoadLimits& limits) override {
    uint64_t count = 0;
    if (!State::Load(bytes, limits) || !TakeBytes(bytes, &count, sizeof(count))) return false;
    LoadLimits left = limits;  // Of the group's elements, those that no stretch has taken.
    for (int64_t previous = -1, group = 0; count > 0; --count, previous = group) {
      RunStretch stretch;
      if (!TakeBytes(bytes, &group, sizeof(group)) ||
          !TakeBytes(bytes, &stretch, sizeof(stretch)) || group < std::max<int64_t>(previous, 0) ||
          group >= groups()) {
        return false;
      }
      if (group != previous) left.elements = limits.elements - columns_.At(group).length();
      if (!IsPossible(stretch, left)) return false;
      left.elements -= stretch.length();
      Insert(group, stretch);
    }
    return true;
  }

  static void Finish(const Finished& groups, Writer& out) {
    const auto& runs = groups.state<Runs>();
    const int64_t* values = runs.columns_.value + groups.first;
    if (!runs.has_waiting_) return out.PutEachInteger([&](int64_t i) { return values[i]; });
    out.PutEachInteger([&](int64_t i) { return runs.Whole(groups.first + i).value; });
  }

 private:
  using Waiting = std::map<int64_t, RunStretch>;  // By their first indices.

  void Append(int64_t group, const RunStretch& next) {
    columns_.Set(group, rule_.Join(columns_.At(group), next));
  }
  template <typename Next>
  void AppendEach(Range groups, const Next& next) {
    const int64_t at = groups.first;
    JoinEach(rule_, next, groups.count, columns_.first + at, columns_.end + at, columns_.head + at,
             columns_.tail + at, columns_.value + at);
  }
  [[nodiscard]] bool AreEmpty(Range groups) const {
    const int64_t* firsts = columns_.first + groups.first;
    return std::equal(firsts, firsts + groups.count, columns_.end + groups.first);
  }

  [[nodiscard]] RunStretch Widened(const RunStretch& stretch, Range span) const {
    const int64_t end = span.first + span.count;
    if (stretch.length() == 0) return {span.first, end};
    return rule_.Join(rule_.Join({span.first, stretch.first}, stretch), {stretch.end, end});
  }

  // All the group's stretches as one.
  [[nodiscard]] RunStretch Whole(int64_t group) const {
    const RunStretch latest = columns_.At(group);
    if (!has_waiting_) return latest;
    RunStretch before;
    RunStretch after;
    for (const auto& [first, stretch] : waiting_[group]) {
      RunStretch& side = first < latest.first ? before : after;
      side = rule_.Join(side, stretch);
    }
    return rule_.Join(rule_.Join(before, latest), after);
  }

  // The new stretch takes in its neighbours, and stays in the columns.
  void Insert(int64_t group, RunStretch stretch) {
    if (stretch.length() == 0) return;
    const RunStretch latest = columns_.At(group);
    if (latest.length() == 0 || latest.end == stretch.first) {
      stretch = rule_.Join(latest, stretch);
    } else if (stretch.end == latest.first) {
      stretch = rule_.Join(stretch, latest);
    } else if (MakeRoomToWait()) {
      waiting_[group].emplace(latest.first, latest);
    }
    if (has_waiting_) {
      Waiting& others = waiting_[group];
      const auto take = [&](Waiting::iterator neighbour) {
        ++spare_nodes_;
        return others.extract(neighbour).mapped();
      };
      const auto next = others.lower_bound(stretch.first);
      if (next != others.begin() && std::prev(next)->second.end == stretch.first) {
        stretch = rule_.Join(take(std::prev(next)), stretch);
      }
      if (next != others.end() && next->first == stretch.end)
        stretch = rule_.Join(stretch, take(next));
    }
    columns_.Set(group, stretch);
  }

  // For one more stretch. False if the memory is refused.
  bool MakeRoomToWait() {
    constexpr int64_t kNodeBytes = 96;
    constexpr int64_t kNodesAtATime = 256;  // So that Growth is seldom asked.
    const auto reserve = [this](int64_t bytes) {
      if (growth_.refused || (growth_.reserve && !growth_.reserve(bytes))) growth_.refused = true;
      return !growth_.refused;
    };
    std::call_once(maps_made_, [&] {
      if (!reserve(groups() * int64_t{sizeof(Waiting)})) return;
      waiting_.resize(groups());
      has_waiting_ = true;
    });
    if (!has_waiting_) return false;
    if (--spare_nodes_ >= 0) return true;
    if (!reserve(kNodesAtATime * kNodeBytes)) return false;
    spare_nodes_ += kNodesAtATime;
    return true;
  }

  static bool IsPossible(const RunStretch& stretch, const LoadLimits& limits) {
    if (stretch.first < 0 || stretch.end < stretch.first || stretch.end > limits.group_size) {
      return false;
    }
    const auto [least, most] = std::minmax({stretch.head, stretch.tail, stretch.value});
    return least >= 0 && most <= stretch.length() && stretch.length() <= limits.elements;
  }
  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& limits) const override {
    return IsPossible(columns_.At(group), limits);
  }

  const RunRule rule_ = {Has(kCounts) ? spec().plan->min_length : 0};
  const RunColumns columns_ = {AddColumn<int64_t>(), AddColumn<int64_t>(), AddColumn<int64_t>(),
                               AddColumn<int64_t>(), AddColumn<int64_t>()};
  Growth& growth_;
  std::once_flag maps_made_;
  std::vector<Waiting> waiting_;  // For each group, once `has_waiting_` is set.
  std::atomic<bool> has_waiting_ = false;
  std::atomic<int64_t> spare_nodes_ = 0;  // Granted, and not in use.
};

}  // namespace

Recipe RunsRecipe(const Plan& plan, const OutputPlan& output) {
  return {{{.make = MakeState<Runs>,
            .dtype = WorkingDType(plan.dtype),
            .flags = output.op == Op::kCountRuns ? Runs::kCounts : 0,
            .rereads = true,
            .is_sequential = true}},
          Runs::Finish};
}

}  // namespace tenfold::ops
