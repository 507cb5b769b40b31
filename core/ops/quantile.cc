// median and quantile, by exact selection on keys: integers that sort as the elements do.
//
// A quantile lies between the keys at two neighbouring ranks. There are three ways to find those:
//
//   WholeGroups      An unlabelled group of up to kLongestWholeGroup elements arrives in one tile,
//                    and is selected there.
//   LabelPartition   If there are many labels and memory holds all their keys, one pass sorts the
//                    keys by label (label_partition.h).
//   RankSearch       Any other groups are searched (rank_search.h). One pass is enough if each
//                    group's keys fit its share of memory. Otherwise the first pass takes a sample,
//                    and later ones narrow the ranks down.
//
// In the last two a group arrives in pieces. The state, QuantileFeed, hands those to an object that
// outlasts the pass, and that tells the engine how many groups to take at a time.
//
// With weights, or beside an op that sorts the groups anyway, quantiles are read off the sorted
// groups instead (sorted_groups.cc).

#include <cmath>
#include <optional>

#include "tenfold/core/ops/label_partition.h"
#include "tenfold/core/ops/rank_search.h"
#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/simd/select.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::ops {
namespace {

// `keys_of(i, quantile, position)` gives the keys of group i at the position and after it.
template <typename KeysOf>
void PutQuantiles(const Finished& groups, std::span<const Quantile> quantiles, Writer& out,
                  const KeysOf& keys_of) {
  const simd::KeyOrder order{WorkingDType(groups.plan.dtype)};
  const size_t quantile = groups.op == Op::kMedian
                              ? 0
                              : quantiles.size() - groups.plan.quantiles->q.size() + groups.slot;
  int64_t last_size = 0;  // Neighbours mostly have one size.
  QuantilePosition position{};
  for (int64_t i = 0; i < groups.count; ++i) {
    const int64_t size = groups.SizeOfGroup(i);
    if (size == 0) continue;  // It is marked as missing.
    if (std::exchange(last_size, size) != size) position = PositionOf(quantiles[quantile], size);
    const auto [low, high] = keys_of(i, quantile, position);
    PutAnswer(ValueBetween(order, low, high, position.fraction, out.dtype()), i, out);
  }
}

// Holds the two keys that each quantile of a group lies between. Missing elements are replaced by
// the highest value, so they sort last and change no other element's rank.
class WholeGroups final : public GroupwiseState<WholeGroups> {
 public:
  WholeGroups(const StateSpec& spec, int64_t groups)
      : GroupwiseState(spec, groups),
        quantiles_(QuantilesOf(*spec.plan)),
        keys_(groups * quantiles_.size()) {}

  void Update(Batch& batch, bool /*restart*/) override {
    assert(batch.depth() == spec().plan->group_size);
    if (batch.depth() == 0) return;
    order_.key_size() == 4 ? Select<int32_t>(batch) : Select<int64_t>(batch);
  }
  // A group comes in one tile, so there is never anything to merge it with.
  void MergeGroup(int64_t to, const WholeGroups& other, int64_t from) {
    std::copy_n(&other.keys_[from * quantiles_.size()], quantiles_.size(), &KeysOf(to, 0));
  }
  [[nodiscard]] int64_t bytes_per_group() const override {
    return std::ssize(quantiles_) * int64_t{sizeof(Keys)};
  }

  static void Finish(const Finished& groups, Writer& out) {
    const auto& state = groups.state<WholeGroups>();
    PutQuantiles(groups, state.quantiles_, out,
                 [&](int64_t i, size_t quantile, QuantilePosition /*position*/) {
                   return state.keys_[(groups.first + i) * state.quantiles_.size() + quantile];
                 });
  }

 private:
  using Keys = std::pair<int64_t, int64_t>;

  Keys& KeysOf(int64_t group, size_t quantile) {
    return keys_[group * quantiles_.size() + quantile];
  }

  // Rows use quickselect, which on short rows spends its time on mispredicted branches. The other
  // way gives each vector lane a group, and bisects the range of its keys. That has no branches,
  // but reads every element a few dozen times for each quantile, so it suits short groups and few
  // quantiles. Its limit is higher for a tile by columns, which quickselect would have to
  // transpose.
  template <typename Key>
  void Select(Batch& batch) {
    const Tile tile = batch.Values(Part::kReal, BitsOfHighest(order_.dtype));
    const int64_t most_in_lanes = tile.by_rows ? 512 : 2048;
    const bool by_rows = tile.groups() < 8 || quantiles_.size() > 4 ||
                         tile.depth() * std::ssize(quantiles_) > most_in_lanes;
    const Tile turned =
        simd::Oriented(tile, SizeOf(order_.dtype), by_rows, batch.workspace().converted[0]);
    by_rows ? SelectInRows<Key>(turned, batch) : SelectInLanes<Key>(turned, batch);
  }

  template <typename Key>
  void SelectInLanes(const Tile& columns, Batch& batch) {
    Workspace& workspace = batch.workspace();
    const int64_t* present = batch.Counts();
    const Tile keys = simd::ToKeys(columns, order_, workspace.converted[1], workspace.summary).tile;
    const Summary<Key> fields(columns, 4, workspace.parameters);
    for (size_t quantile = 0; quantile < quantiles_.size(); ++quantile) {
      const QuantilePosition usual = PositionOf(quantiles_[quantile], columns.lines);
      const bool needs_next = present != nullptr || usual.fraction > 0;
      std::fill_n(fields[0], simd::RoundUp(columns.length, simd::kVectorBytes), usual.rank);
      for (int64_t group = 0; present != nullptr && group < columns.length; ++group) {
        if (present[group] == columns.lines) continue;
        fields[0][group] = static_cast<Key>(
            PositionOf(quantiles_[quantile], std::max<int64_t>(present[group], 1)).rank);
      }
      simd::SelectKernels<Key>::Get().in_columns(
          keys, {fields[0], fields[1], needs_next ? fields[2] : nullptr, fields[3]});
      for (int64_t group = 0; group < columns.length; ++group) {
        const Key greatest = fields[3][group];
        KeysOf(group, quantile) = order_.IsNan(greatest)
                                      ? Keys(greatest, greatest)
                                      : Keys(fields[1][group], fields[needs_next ? 2 : 1][group]);
      }
    }
  }

  template <typename Key>
  void SelectInRows(const Tile& rows, Batch& batch) {
    Workspace& workspace = batch.workspace();
    const int64_t* present = batch.Counts();
    Key* scratch = workspace.parameters.Reserve<Key>(rows.length);
    for (int64_t group = 0; group < rows.lines; ++group) {
      const int64_t size = present != nullptr ? present[group] : rows.length;
      if (size == 0) continue;
      const simd::KeyTile keys =
          simd::ToKeys(simd::RowOf(rows, group), order_, workspace.converted[1], workspace.summary);
      if (order_.IsNan(keys.greatest)) {
        std::fill_n(&KeysOf(group, 0), quantiles_.size(), Keys(keys.greatest, keys.greatest));
        continue;
      }
      if (size != ranked_size_) SetRanks(size);
      simd::SelectKernels<Key>::Get().at_ranks({keys.keys<Key>(), static_cast<size_t>(rows.length)},
                                               scratch, ranks_, found_.data());
      for (size_t quantile = 0; quantile < quantiles_.size(); ++quantile) {
        const auto [low, high] = rank_numbers_[quantile];
        KeysOf(group, quantile) = {found_[low], found_[high]};
      }
    }
  }

  void SetRanks(int64_t size) {
    ranked_size_ = size;
    ranks_ = RanksOf(quantiles_, size);
    found_.resize(ranks_.size());
    rank_numbers_.clear();
    for (const Quantile quantile : quantiles_) {
      const QuantilePosition position = PositionOf(quantile, size);
      const int64_t number = std::ranges::lower_bound(ranks_, position.rank) - ranks_.begin();
      rank_numbers_.emplace_back(number, number + position.upper_rank() - position.rank);
    }
  }

  simd::KeyOrder order_{spec().dtype};
  std::vector<Quantile> quantiles_;
  std::vector<Keys> keys_;

  // For the last size of row: the ranks that it needs, and which of them each quantile does.
  int64_t ranked_size_ = 0;
  Ranks ranks_;
  std::vector<int64_t> found_;
  std::vector<Keys> rank_numbers_;
};

// What the two ways that outlast a pass have in common.
class QuantilePasses : public Passes {
 public:
  // One thread's write buffer. Only the member for the way in use is touched.
  struct Buffers {
    RankSearch::Log log;
    std::optional<LabelPartition::Writer> writer;
  };

  // Threads call these at once, each with its own buffers. The second is as in State.
  virtual void Add(Batch& batch, Buffers& buffers) = 0;
  [[nodiscard]] virtual bool can_scatter() const { return false; }
  virtual void Scatter(Batch& /*row*/, simd::Targets /*targets*/, Buffers& /*buffers*/) {}

  virtual void Finish(const Finished& groups, Writer& out) const = 0;
};

// Takes one point of the kept axes at a time, with all its labels, so a group's number is its
// label.
class PartitionPasses final : public QuantilePasses {
 public:
  explicit PartitionPasses(const Plan& plan)
      : dtype_(WorkingDType(plan.dtype)),
        quantiles_(QuantilesOf(plan)),
        labels_(plan.labels.value_or(1)),
        bytes_(LabelPartition::BytesFor(dtype_, std::ssize(quantiles_), labels_, plan.group_size)) {
  }

  [[nodiscard]] int64_t ample_groups() const override { return labels_; }
  [[nodiscard]] int64_t most_groups() const override { return labels_; }
  [[nodiscard]] int64_t BytesFor(int64_t /*groups*/) const override { return bytes_; }

  void Begin(int64_t /*groups*/, std::function<int64_t(int64_t)> number_of) override {
    label_of_ = std::move(number_of);
    partition_.emplace(dtype_, quantiles_, labels_);
  }
  void EndPass(Range groups) override { partition_->Select(groups); }
  absl::Status TakeLaterPasses(TakePass /*take_pass*/) override { return absl::OkStatus(); }

  void Add(Batch& batch, Buffers& buffers) override {
    WriterOf(buffers).Add(batch, label_of_(batch.Place(0)));
  }
  [[nodiscard]] bool can_scatter() const override { return true; }
  void Scatter(Batch& row, simd::Targets targets, Buffers& buffers) override {
    WriterOf(buffers).Scatter(row, targets, label_of_(row.Place(0)));
  }
  void Finish(const Finished& groups, Writer& out) const override {
    PutQuantiles(groups, quantiles_, out, [&](int64_t i, size_t quantile, QuantilePosition) {
      return partition_->KeysOf(groups.first + i, quantile);
    });
  }

 private:
  LabelPartition::Writer& WriterOf(Buffers& buffers) {
    return buffers.writer ? *buffers.writer : buffers.writer.emplace(*partition_);
  }

  DType dtype_;
  std::vector<Quantile> quantiles_;
  int64_t labels_;
  int64_t bytes_;
  std::function<int64_t(int64_t)> label_of_;
  std::optional<LabelPartition> partition_;
};

// Divides memory among the groups of a search. "Room" is a number of keys.
//
// A sample of s of a group's n keys locates a rank to within a few times n / sqrt(s) ranks, so the
// next pass has to keep about c / sqrt(s) keys, where c is BracketScale(). Both passes fit in the
// same room if s = c / sqrt(s), so c^(2/3) keys for each group are enough for two passes.
class SearchPasses final : public QuantilePasses {
 public:
  SearchPasses(const Plan& plan, const PassLimits& limits)
      : dtype_(WorkingDType(plan.dtype)),
        quantiles_(QuantilesOf(plan)),
        is_slow_(limits.is_slow),
        bytes_(limits.bytes),
        // Selection needs a second copy of the keys.
        key_bytes_(2 * simd::KeyOrder{dtype_}.key_size()),
        group_bytes_(RankSearch::BytesPerGroup(std::ssize(quantiles_))),
        mean_size_(
            std::max<int64_t>(plan.group_size / std::max<int64_t>(plan.labels.value_or(1), 1), 1)),
        // Labelled groups are seldom quite equal, and one that overflows its room costs another
        // pass. So each gets a quarter more than the mean.
        whole_room_(std::min(SaturatingAdd(mean_size_, plan.labels ? mean_size_ / 4 + 8 : 0),
                             std::max<int64_t>(plan.group_size, 1))),
        most_room_(std::max(plan.group_size, RankSearch::kLeastSample)) {}

  [[nodiscard]] int64_t ample_groups() const override {
    // An input in memory costs nothing to cut into boxes, and the records of this many groups stay
    // in the second-level cache.
    constexpr int64_t kMostInMemory = 1 << 13;
    const int64_t groups =
        GroupsWithRoom(static_cast<int64_t>(std::pow(BracketScale(), 2.0 / 3)) + 1);
    return is_slow_ ? groups : std::min(groups, kMostInMemory);
  }
  // With less room than a few samples for each quantile, a search would take too many passes.
  [[nodiscard]] int64_t most_groups() const override {
    return std::max(GroupsWithRoom(4 * RankSearch::kLeastSample * std::ssize(quantiles_)),
                    ample_groups());
  }
  [[nodiscard]] int64_t BytesFor(int64_t groups) const override {
    return groups * group_bytes_ + RoomFor(groups) * key_bytes_;
  }

  void Begin(int64_t groups, std::function<int64_t(int64_t)> number_of) override {
    const int64_t room = RoomFor(groups);
    RankSearch::Sizes sizes = {groups, room, std::min(room / groups, whole_room_), 1};
    // A sampled key costs about 12 times what a key in a bracket does, so two passes take the least
    // time with a sample of (c / 24)^(2/3). In memory they then beat one pass that keeps a long
    // group whole, unless the quantiles are so many that their brackets hold half the group anyway.
    const double best_sample = std::pow(BracketScale() / 24, 2.0 / 3);
    const bool pays_to_sample =
        !is_slow_ && mean_size_ > kLongestWholeGroup &&
        BracketScale() / std::sqrt(best_sample) < static_cast<double>(mean_size_) / 2;
    if (sizes.first_room < whole_room_ || pays_to_sample) {
      const auto share = static_cast<double>(sizes.first_room);
      const double least_that_fits = std::pow(BracketScale() / share, 2);
      sizes.first_room =
          static_cast<int64_t>(std::min(std::max(best_sample, least_that_fits), share));
      // The sample aims at 7/8 of its room, so that chance seldom overfills it.
      sizes.first_step = mean_size_ / std::max<int64_t>(sizes.first_room * 7 / 8, 1) + 1;
    }
    number_of_ = std::move(number_of);
    search_.emplace(dtype_, quantiles_, sizes);
  }
  void EndPass(Range groups) override { search_->Narrow(groups); }
  absl::Status TakeLaterPasses(TakePass take_pass) override {
    while (search_->PrepareNextPass()) TENFOLD_RETURN_IF_ERROR(take_pass());
    return absl::OkStatus();
  }

  void Add(Batch& batch, Buffers& buffers) override {
    search_->Add(batch, [&](int64_t group) { return number_of_(batch.Place(group)); }, buffers.log);
  }
  void Finish(const Finished& groups, Writer& out) const override {
    PutQuantiles(groups, quantiles_, out,
                 [&](int64_t i, size_t /*quantile*/, QuantilePosition position) {
                   return std::pair(search_->KeyAt(groups.first + i, position.rank),
                                    search_->KeyAt(groups.first + i, position.upper_rank()));
                 });
  }

 private:
  // A rank's place in a sample of s has a standard deviation of at most sqrt(s) / 2, and a bracket
  // reaches up to 6 of those to each side. That is 6 n / sqrt(s) of the group's keys, for each
  // quantile.
  [[nodiscard]] double BracketScale() const {
    return 6 * static_cast<double>(quantiles_.size()) * static_cast<double>(mean_size_);
  }
  [[nodiscard]] int64_t GroupsWithRoom(int64_t room) const {
    return std::max<int64_t>(bytes_ / (group_bytes_ + std::min(room, whole_room_) * key_bytes_), 1);
  }
  [[nodiscard]] int64_t RoomFor(int64_t groups) const {
    const int64_t useful = std::max(SaturatingMultiply(groups, whole_room_), most_room_);
    return std::max(std::min((bytes_ - groups * group_bytes_) / key_bytes_, useful),
                    RankSearch::kLeastSample * std::ssize(quantiles_));
  }

  DType dtype_;
  std::vector<Quantile> quantiles_;
  bool is_slow_;         // As in PassLimits.
  int64_t bytes_;        // For the whole search.
  int64_t key_bytes_;    // For each key of room.
  int64_t group_bytes_;  // For each group, apart from room.
  int64_t mean_size_;    // Of a group.
  int64_t whole_room_;   // What a group of about that size needs to be kept whole.
  int64_t most_room_;    // What the largest possible group needs for that.
  std::function<int64_t(int64_t)> number_of_;
  std::optional<RankSearch> search_;
};

// A state that holds nothing. It hands each tile to the passes, which all the threads share.
class QuantileFeed final : public State {
 public:
  QuantileFeed(const StateSpec& spec, int64_t groups) : State(spec, groups) {}

  void Update(Batch& batch, bool /*restart*/) override { passes().Add(batch, buffers_); }
  // A program that is only being measured has no passes yet.
  [[nodiscard]] bool can_scatter() const override {
    return spec().shared != nullptr && passes().can_scatter();
  }
  void Scatter(Batch& row, simd::Targets targets) override {
    passes().Scatter(row, targets, buffers_);
  }
  void Merge(const State& /*other*/, MergeRange /*range*/) override {}

  static void Finish(const Finished& groups, Writer& out) {
    groups.state<QuantileFeed>().passes().Finish(groups, out);
  }

 private:
  [[nodiscard]] QuantilePasses& passes() const {
    return static_cast<QuantilePasses&>(*static_cast<Passes*>(spec().shared.get()));
  }

  QuantilePasses::Buffers buffers_;
};

std::shared_ptr<Passes> MakeQuantilePasses(const Plan& plan, const PassLimits& limits) {
  // Partitioning would read a slow input again for each point of the kept axes.
  if (plan.labels >= kManyLabels && plan.group_size > 0 &&
      (!limits.is_slow || plan.group_count == plan.labels)) {
    auto partition = std::make_shared<PartitionPasses>(plan);
    if (partition->BytesFor(plan.group_count) <= limits.bytes) return partition;
  }
  return std::make_shared<SearchPasses>(plan, limits);
}

}  // namespace

Recipe QuantileRecipe(const Plan& plan, const OutputPlan& output) {
  const auto sorts = [](const OutputPlan& other) {
    return HasTrait(other.op, kWholeGroups) && FamilyOf(other.op) != OpFamily::kQuantile;
  };
  if (plan.weights || std::ranges::any_of(plan.outputs, sorts))
    return SortedGroupsRecipe(plan, output);
  const DType dtype = WorkingDType(plan.dtype);
  StateSpec spec = {.make = MakeState<QuantileFeed>,
                    .dtype = dtype,
                    .working_size = simd::KeyOrder{dtype}.key_size(),
                    .rereads = true};
  if (plan.labels || plan.group_size > kLongestWholeGroup) {
    return {.states = {spec}, .finish = QuantileFeed::Finish, .make_passes = MakeQuantilePasses};
  }
  spec.make = MakeState<WholeGroups>;
  spec.wants_whole_groups = kLongestWholeGroup;
  return {{spec}, WholeGroups::Finish};
}

}  // namespace tenfold::ops
