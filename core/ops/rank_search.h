// Finds the quantiles of groups that are too long to hold, in as many passes as that takes.
//
// The first pass keeps each group's keys, or a sample of them. Each later one asks about some
// brackets of keys: how many lie below each, how many equal its ends, and which lie between them,
// or again a sample. A rank that falls on an end, or among keys that were all kept, is found.
// Otherwise the sample gives a much narrower bracket.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "tenfold/core/ops/quantile_value.h"
#include "tenfold/core/simd/keys.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::ops {

class RankSearch {
 public:
  struct Sizes {
    int64_t groups;
    int64_t room;        // For so many keys in all, at least kLeastSample.
    int64_t first_room;  // For each group's in the first pass,
    int64_t first_step;  // which looks at one element in so many.
  };
  static constexpr int64_t kLeastSample = 64;

  // What a group takes, apart from room for keys. That is needed twice over.
  static int64_t BytesPerGroup(int64_t quantiles);

  // `quantiles` outlives it.
  RankSearch(DType dtype, std::span<const Quantile> quantiles, const Sizes& sizes);

  class Log;

  // Group i of the batch is group number_of(i) here, or is left out if that is negative. Threads
  // may add at the same time, each with its own log.
  void Add(Batch& batch, absl::FunctionRef<int64_t(int64_t)> number_of, Log& log);

  // After a pass, Narrow every group, on any threads, and then ask whether another pass is needed.
  void Narrow(Range groups);
  bool PrepareNextPass();

  // The key at a rank that one of the quantiles needs, or NaN's if the group has a NaN.
  [[nodiscard]] int64_t KeyAt(int64_t group, int64_t rank) const;

 private:
  // Keys from `low` to `high` hold the rank. There are at most `population` of them.
  struct Target {
    int64_t rank;
    int64_t low;
    int64_t high;
    int64_t population;
  };
  struct Bracket {
    int64_t low;
    int64_t high;
    int64_t room;  // Wanted, until PrepareNextPass grants it.
    int64_t start = 0;
    int64_t kept = 0;
    int64_t step = 1;  // One key in so many is kept.
    // The keys below `low`, up to `low`, below `high` and up to `high`.
    std::array<int64_t, 4> counts = {};
  };
  using Brackets = absl::InlinedVector<Bracket, 1>;
  struct Group {
    int64_t present = 0;
    std::atomic<bool> has_nan = false;
    absl::InlinedVector<Target, 2> targets;  // By rank.
    Brackets brackets;                       // By key. Neighbours may share an end.
  };

  template <typename Key>
  class Typed;

  void SetTargets(Group& group) const;

  simd::KeyOrder order_;
  std::span<const Quantile> quantiles_;
  int64_t room_;
  int64_t first_step_;
  bool is_first_pass_ = true;
  double deviations_;
  int64_t lowest_;
  int64_t highest_;
  std::vector<Group> groups_;
  // Each guards what a pass counts and keeps of some groups. Nothing else changes during one.
  std::array<Mutex, 61> mutexes_;
  Buffer memory_;
  std::byte* kept_;
};

// What one thread has counted and kept, held back so that threads seldom meet. It is all handed
// over by the time that the log is destroyed, which must be before the pass ends.
class RankSearch::Log {
 public:
  Log() = default;
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log() { HandOver(); }

 private:
  friend RankSearch;
  struct Entry {
    Group* group;
    Bracket* bracket;
    int64_t present;
    std::array<int64_t, 4> counts;
    size_t bytes = 0;  // Of its keys.
  };

  void Add(Entry entry, std::span<const std::byte> keys);
  void HandOver();
  void HandOver(std::span<const Entry> entries, const std::byte* keys) const;

  RankSearch* search_ = nullptr;
  std::vector<Entry> entries_;
  std::vector<std::byte> keys_;
};

}  // namespace tenfold::ops
