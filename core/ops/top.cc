// topk.

#include <optional>

#include "tenfold/core/aggregate/holds_indices.h"
#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/simd/keys.h"
#include "tenfold/core/simd/select.h"

namespace tenfold::ops {
namespace {

// Greater keys are better, whichever end is asked for.
struct Ranked {
  int64_t key;
  uint64_t tag;  // Twice the index, plus one for -0, which has the key of +0.

  [[nodiscard]] int64_t index() const { return static_cast<int64_t>(tag >> 1); }
  [[nodiscard]] bool Beats(const Ranked& other) const {
    return key != other.key ? key > other.key : tag < other.tag;
  }
};

// Holds up to k elements of each group, best first.
class TopLists final : public GroupwiseState<TopLists>, public HoldsIndices {
 public:
  TopLists(const StateSpec& spec, int64_t groups)
      : GroupwiseState(spec, groups),
        k_(spec.plan->top->k),
        order_{.dtype = spec.dtype, .reversed = spec.plan->top->smallest, .zeros_tie = true},
        lists_(memory_.Reserve<Ranked>(groups * k_)) {
    if (order_.reversed) std::swap(worst_, best_);
    worst_key_ = order_.KeyOf(worst_);
  }

  void Update(Batch& batch, bool restart) override {
    if (restart) Clear(batch.groups());
    if (batch.depth() == 0) return;
    const Tile rows = RowsOf(batch, worst_);
    for (int64_t group = 0; group < rows.lines; ++group) {
      const Tile row = simd::RowOf(rows, group);
      order_.key_size() == 4 ? AddRow<int32_t>(batch, group, row)
                             : AddRow<int64_t>(batch, group, row);
    }
    if (batch.may_miss()) AddWorstValues(batch);
  }
  void MergeGroup(int64_t to, const TopLists& other, int64_t from) { Insert(to, other.List(from)); }
  void MoveIndices(int64_t distance) override {
    for (int64_t group = 0; group < groups(); ++group) {
      for (Ranked& entry : List(group)) entry.tag += static_cast<uint64_t>(distance) << 1;
    }
  }

  // The size of each list, and then the lists.
  void Save(std::string& out) const override {
    State::Save(out);
    for (int64_t group = 0; group < groups(); ++group) {
      out.append(reinterpret_cast<const char*>(List(group).data()), List(group).size_bytes());
    }
  }
  bool Load(std::string_view& bytes, const LoadLimits& limits) override {
    if (!State::Load(bytes, limits)) return false;
    const int64_t best_key = order_.KeyOf(best_);
    for (int64_t group = 0; group < groups(); ++group) {
      const std::span<Ranked> list = List(group);
      if (!list.empty() && !TakeBytes(bytes, list.data(), list.size_bytes())) return false;
      for (size_t i = 0; i < list.size(); ++i) {
        const Ranked entry = list[i];
        const bool is_value =
            entry.key >= worst_key_ && (entry.key <= best_key || order_.IsNan(entry.key));
        if (!is_value || ((entry.tag & 1) != 0 && !IsFloatZero(entry.key)) ||
            entry.index() >= limits.group_size || (i > 0 && !list[i - 1].Beats(entry))) {
          return false;
        }
      }
    }
    return true;
  }
  [[nodiscard]] int64_t bytes_per_group() const override {
    return State::bytes_per_group() + k_ * int64_t{sizeof(Ranked)};
  }

  static void Finish(const Finished& groups, Writer& out) {
    const auto& state = groups.state<TopLists>();
    for (int64_t i = 0; i < groups.count; ++i) {
      const std::span<const Ranked> list = state.List(groups.first + i);
      if (groups.slot >= std::ssize(list)) {
        out.indices()[i] = -1;
        out.Put(i, IsInteger(out.dtype()) ? 0 : kNan);
        continue;
      }
      const Ranked entry = list[groups.slot];
      out.indices()[i] = entry.index();
      out.PutScalar(i, (entry.tag & 1) != 0 ? Scalar(-0.0) : state.order_.ValueOf(entry.key));
    }
  }

 private:
  [[nodiscard]] std::span<Ranked> List(int64_t group) const {
    return {lists_ + group * k_, static_cast<size_t>(sizes_[group])};
  }
  [[nodiscard]] const Ranked* LastIfFull(int64_t group) const {
    return sizes_[group] == k_ ? &List(group).back() : nullptr;
  }
  [[nodiscard]] bool IsFloatZero(int64_t key) const { return key == 0 && IsFloat(order_.dtype); }
  Tile RowsOf(Batch& batch, uint64_t filler) const {
    return simd::Oriented(batch.Values(Part::kReal, filler), SizeOf(order_.dtype), true,
                          batch.workspace().converted[0]);
  }
  static uint64_t TagAt(const Batch& batch, int64_t group, int64_t position) {
    return static_cast<uint64_t>(batch.indices().At(group, position)) << 1;
  }

  template <typename Key>
  void AddRow(Batch& batch, int64_t group, const Tile& row) {
    Workspace& workspace = batch.workspace();
    const simd::KeyTile mapped =
        simd::ToKeys(row, order_, workspace.converted[1], workspace.summary);
    const std::span<const Key> keys(mapped.keys<Key>(), row.length);

    // Only keys above the bound can enter the list, and so many that equal it.
    int64_t bound = worst_key_;
    int64_t ties = k_;
    if (const Ranked* last = LastIfFull(group)) {
      bound = last->key;
      if (TagAt(batch, group, 0) > last->tag) ties = 0;
    }
    if (mapped.greatest < bound || (mapped.greatest == bound && ties == 0)) return;
    if (const int64_t least = LeastOfBest(keys, workspace.parameters); least > bound) {
      bound = least;
      ties = k_;
    }
    if (bound == worst_key_ && batch.may_miss()) ties = 0;

    auto* positions = workspace.parameters.Reserve<int32_t>(row.length);
    const int64_t count =
        simd::SelectKernels<Key>::Get().above(keys, static_cast<Key>(bound), ties, positions);
    const std::span<Ranked> found(workspace.converted[1].Reserve<Ranked>(count), count);
    const int64_t size = SizeOf(order_.dtype);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = positions[i];
      const bool is_minus_zero =
          IsFloatZero(keys[position]) && row.Cell<int8_t>(0, (position + 1) * size - 1) < 0;
      found[i] = {keys[position], TagAt(batch, group, position) + (is_minus_zero ? 1 : 0)};
    }
    std::sort(found.begin(), found.end(), [](Ranked a, Ranked b) { return a.Beats(b); });
    Insert(group, found);
  }

  // A key that at least k of the keys reach, and few more: the k-th greatest of the maxima of
  // several times k interleaved parts.
  template <typename Key>
  int64_t LeastOfBest(std::span<const Key> keys, Buffer& buffer) const {
    if (std::ssize(keys) <= k_) return worst_key_;
    const auto& kernels = simd::SelectKernels<Key>::Get();
    const int64_t wanted = simd::RoundUp(4 * k_, simd::kVectorBytes / sizeof(Key));
    const bool is_long = 2 * wanted <= std::ssize(keys);
    const int64_t parts = is_long ? wanted : std::ssize(keys);
    const std::span<Key> maxima(buffer.Reserve<Key>(2 * parts), parts);
    if (is_long) {
      kernels.maxima(keys, maxima);
    } else {
      std::ranges::copy(keys, maxima.begin());
    }
    const int64_t rank = parts - k_;
    int64_t least = 0;
    kernels.at_ranks(maxima, maxima.data() + parts, {&rank, 1}, &least);
    return least;
  }

  // Missing elements were staged as the worst value, so AddRow left that out. Staging them as the
  // best tells them from the elements that really have it.
  void AddWorstValues(Batch& batch) {
    const int64_t size = SizeOf(order_.dtype);
    std::optional<Tile> rows;
    for (int64_t group = 0; group < batch.groups(); ++group) {
      const Ranked* last = LastIfFull(group);
      if (last != nullptr && last->Beats({worst_key_, TagAt(batch, group, 0)})) continue;
      if (!rows) rows = RowsOf(batch, best_);
      const std::byte* row = simd::RowOf(*rows, group).data;
      auto* found = batch.workspace().converted[1].Reserve<Ranked>(std::min(k_, rows->length));
      int64_t count = 0;
      for (int64_t position = 0; position < rows->length && count < k_; ++position) {
        if (std::memcmp(row + position * size, &worst_, size) != 0) continue;
        found[count++] = {worst_key_, TagAt(batch, group, position)};
      }
      Insert(group, {found, static_cast<size_t>(count)});
    }
  }

  // Merges from the worst end, so that the entries before the first new one stay where they are.
  void Insert(int64_t group, std::span<const Ranked> added) {
    Ranked* list = lists_ + group * k_;
    int64_t old = sizes_[group];
    int64_t fresh = std::min(std::ssize(added), k_);
    sizes_[group] = std::min(old + fresh, k_);
    for (; fresh > 0 && old > 0; --fresh) {
      const Ranked entry = added[fresh - 1];
      const int64_t better =
          std::partition_point(list, list + old, [&](Ranked other) { return other.Beats(entry); }) -
          list;
      const int64_t end = std::min(old, k_ - fresh);
      if (better < end) std::copy_backward(list + better, list + end, list + end + fresh);
      if (better + fresh <= k_) list[better + fresh - 1] = entry;
      old = better;
    }
    std::copy_n(added.begin(), fresh, list);
  }

  [[nodiscard]] bool IsValid(int64_t group, const LoadLimits& limits) const override {
    return sizes_[group] >= 0 && sizes_[group] <= std::min(k_, limits.elements);
  }

  int64_t k_;
  simd::KeyOrder order_;
  uint64_t worst_ = BitsOfLowest(spec().dtype);
  uint64_t best_ = BitsOfHighest(spec().dtype);
  int64_t worst_key_ = 0;
  Buffer memory_;
  Ranked* lists_;
  int64_t* sizes_ = AddColumn<int64_t>();
};

}  // namespace

Recipe TopRecipe(const Plan& plan, const OutputPlan& /*output*/) {
  const DType dtype = WorkingDType(plan.dtype);
  return {{{.make = MakeState<TopLists>,
            .dtype = dtype,
            .working_size = simd::KeyOrder{dtype}.key_size(),
            .rereads = true}},
          TopLists::Finish};
}

}  // namespace tenfold::ops
