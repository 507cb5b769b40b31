// An aggregate's state: what a reduction remembers about each of a run of groups. A state takes
// tiles (Update), takes other states (Merge), and can be saved and loaded. An op's recipe then
// reads its result from the state. Ops share states: sum and mean have one between them, as do min
// and max.
//
// One thread uses a state at a time, except that several may merge into different groups at once.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/aggregate/batch.h"
#include "tenfold/core/simd/scatter.h"

namespace tenfold::ops {

// Groups from, from + 1, ... of one state go to groups to, to + to_step, ... of another.
struct MergeRange {
  int64_t from;
  int64_t to;
  int64_t to_step;
  int64_t count;
  // Two hints that keep a sequential state small. With `follows`, the other state's elements are
  // the next of each group. A `span` is indices of which it has every element of its groups.
  bool follows = false;
  Range span = {};
};

// Saved states come from outside, so Load checks them against these.
struct LoadLimits {
  int64_t elements;    // The most that any group has seen.
  int64_t group_size;  // Every index is below it.
};

// Grants the memory that states take after their construction. After a refusal the states stay safe
// to update, but their values are wrong, so the owner checks status() before it reads them.
struct Growth {
  std::function<bool(int64_t bytes)> reserve;  // If it is empty, everything is granted.
  std::atomic<bool> refused = false;

  [[nodiscard]] absl::Status status() const {
    if (!refused) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "exact sums over so wide a range of magnitudes, or runs in so many separate parts, need "
        "more memory than is free");
  }
};

// The most bytes that a state may come to take after its construction.
struct MostGrowth {
  int64_t per_group = 0;  // For further columns.
  // For superaccumulators (exact_totals.h). A group gets one only when it gets an element, so both
  // of these are bounds, and the lesser total holds.
  int64_t spills_per_group = 0;
  int64_t spills_per_element = 0;

  void operator+=(const MostGrowth& other) {
    per_group += other.per_group;
    spills_per_group += other.spills_per_group;
    spills_per_element += other.spills_per_element;
  }
};

// Memory for an array with an entry per group, not initialized. A large one asks for huge pages:
// a scatter update touches it at random, and with small pages would miss the TLB each time.
class ColumnMemory {
 public:
  template <typename T>
  T* Allocate(int64_t count) {
    return static_cast<T*>(AllocateBytes(count * sizeof(T)));
  }

 private:
  struct Free {
    std::align_val_t alignment;
    void operator()(void* memory) const { ::operator delete(memory, alignment); }
  };
  void* AllocateBytes(size_t bytes);

  std::unique_ptr<void, Free> memory_{nullptr, Free{}};
};

class State;

// How to make a state, and what its tiles should be like. Ops whose specs are equal share a state.
struct StateSpec {
  std::unique_ptr<State> (*make)(const StateSpec& spec, int64_t groups, Growth& growth);
  DType dtype;  // The input's WorkingDType.
  Part part = Part::kReal;
  unsigned flags = 0;  // Each kind of state defines its own flags.
  // The widest element that the state converts a tile to, in bytes. Wider ones mean smaller tiles.
  int64_t working_size = 1;
  // The state makes several passes over a tile, so the tile should fit the first-level cache.
  bool rereads = false;
  // The state's kernel skips NaNs itself, so it needs no copy of the tile with those replaced.
  bool skips_nan = false;
  // The state has a short cut for a row that is a whole group (quick_sums.h). That is worth more
  // than the first-level cache, so rows are not cut even if the state rereads them.
  bool suits_whole_rows = false;
  // An unlabelled group of up to this many elements reaches the state in one tile, however deep.
  int64_t wants_whole_groups = 0;
  // The state joins neighbouring stretches of a group. Each of its batches must continue where the
  // last one ended, and it stays small only if neighbours are merged first.
  bool is_sequential = false;
  const Plan* plan = nullptr;    // The program sets it.
  std::shared_ptr<void> shared;  // Whatever all of a program's states of this spec have in common.

  bool operator==(const StateSpec&) const = default;
};

template <typename S>
std::unique_ptr<State> MakeState(const StateSpec& spec, int64_t groups, Growth& growth) {
  if constexpr (std::is_constructible_v<S, StateSpec, int64_t>) {
    return std::make_unique<S>(spec, groups);
  } else {
    return std::make_unique<S>(spec, groups, growth);
  }
}

class State {
 public:
  virtual ~State() = default;

  // Adds group i of the batch to group i of the state. With `restart`, the state first forgets what
  // it held.
  virtual void Update(Batch& batch, bool restart) = 0;

  // A scatter update, for labels that change from element to element: adds element i of `row` to
  // group targets[i]. The batch is one row of at most kMaxScatter elements, none of them missing.
  // Its Place(0) is that of the state's group 0.
  //
  // This is optional. For a state without it, the elements of each label are first brought
  // together.
  [[nodiscard]] virtual bool can_scatter() const { return false; }
  virtual void Scatter(Batch& /*row*/, simd::Targets /*targets*/) {}

  // Whether the state needs only the exact sum and the count of some float elements, and not the
  // elements themselves. If so, AddSum gives it those for one group.
  [[nodiscard]] virtual bool takes_sums() const { return false; }
  virtual void AddSum(int64_t /*group*/, double /*sum*/, int64_t /*count*/) {}

  // Precondition: `other` has the same spec.
  virtual void Merge(const State& other, MergeRange range) = 0;

  // Empties the first groups. A new state is empty.
  virtual void Clear(int64_t groups);

  // Appends the saved form, which by default is each column in turn.
  virtual void Save(std::string& out) const;
  // Consumes a saved form from the start of `bytes`. False if it is malformed or beyond `limits`.
  virtual bool Load(std::string_view& bytes, const LoadLimits& limits);

  [[nodiscard]] const StateSpec& spec() const { return spec_; }
  [[nodiscard]] virtual int64_t bytes_per_group() const;
  [[nodiscard]] virtual MostGrowth most_growth() const { return {}; }

 protected:
  State(const StateSpec& spec, int64_t groups) : spec_(spec), groups_(groups) {}

  // A column: an array with an entry per group, which starts as `empty`. The default Clear, Save
  // and Load handle every column.
  template <typename T>
  T* AddColumn(const T& empty = {}) {
    static_assert(std::is_trivially_copyable_v<T>);
    Column& column = columns_.emplace_back();
    T* values = column.memory.Allocate<T>(groups_);
    column.bytes = reinterpret_cast<char*>(values);
    column.entry_size = sizeof(T);
    column.clear = [values, empty](int64_t groups) { std::fill_n(values, groups, empty); };
    column.clear(groups_);
    return values;
  }

  // Whether a loaded group is one that the state's code can safely use.
  [[nodiscard]] virtual bool IsValid(int64_t /*group*/, const LoadLimits& /*limits*/) const {
    return true;
  }

  [[nodiscard]] int64_t groups() const { return groups_; }
  [[nodiscard]] bool Has(unsigned flag) const { return (spec_.flags & flag) != 0; }

 private:
  struct Column {
    ColumnMemory memory;
    char* bytes = nullptr;
    int64_t entry_size = 0;
    std::function<void(int64_t groups)> clear;
  };

  StateSpec spec_;
  int64_t groups_;
  std::vector<Column> columns_;
};

// Merges through `Derived::MergeGroup(to, other, from)`.
template <typename Derived>
class GroupwiseState : public State {
 public:
  void Merge(const State& other, MergeRange range) override {
    for (int64_t i = 0; i < range.count; ++i) {
      static_cast<Derived*>(this)->MergeGroup(range.to + i * range.to_step,
                                              static_cast<const Derived&>(other), range.from + i);
    }
  }

 private:
  friend Derived;
  GroupwiseState(const StateSpec& spec, int64_t groups) : State(spec, groups) {}
};

// Moves the next `size` bytes of `bytes` to `out`, if there are that many.
bool TakeBytes(std::string_view& bytes, void* out, size_t size);

}  // namespace tenfold::ops
