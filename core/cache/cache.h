// Entries by key, in memory of a bounded size and perhaps on a disk. It knows nothing of versions:
// whoever finds an entry checks its dependencies. Thread-safe.
//
// The entry that was unused for longest goes first. What was read goes before what was computed,
// unless that fills half of the capacity, since a result or a state stands for far more reading
// than its size.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <unordered_map>

#include "tenfold/core/cache/entry.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::cache {

class DiskTier;

// The calls that want one entry at the same time. One leads, and the others wait for it. A leader
// that fails or is cancelled passes on nothing, and another takes its place.
class Flight {
 public:
  // While one lives, calls on this thread wait for no leader. It is for a thread that a leader may
  // itself be waiting for.
  class NoWaiting {
   public:
    NoWaiting();
    NoWaiting(const NoWaiting&) = delete;
    NoWaiting& operator=(const NoWaiting&) = delete;
    ~NoWaiting();
  };

  // True if there was no leader. The caller is that now, and must call Land.
  bool TryLead();
  // `entry` may be null.
  void Land(SharedEntry entry);
  // Waits until the present leader, if any, has landed. An error from `check_stop`, which may be
  // empty, ends the wait.
  absl::Status Await(const std::function<absl::Status()>& check_stop);
  // The last entry that was landed, or null.
  SharedEntry last();

 private:
  Mutex mutex_;
  std::condition_variable has_landed_;
  bool is_led_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t landings_ ABSL_GUARDED_BY(mutex_) = 0;
  SharedEntry entry_ ABSL_GUARDED_BY(mutex_);
};

// It must be owned by a shared_ptr.
class Cache : public std::enable_shared_from_this<Cache> {
 public:
  enum Outcome : uint8_t { kHit, kMiss, kShared };
  struct Counts {
    std::array<std::atomic<int64_t>, 3> by_outcome = {};
    std::atomic<int64_t> bytes = 0;
    std::atomic<int64_t> evictions = 0;
  };

  explicit Cache(int64_t capacity_bytes, std::shared_ptr<DiskTier> disk = nullptr);

  [[nodiscard]] int64_t capacity() const { return capacity_; }
  [[nodiscard]] int64_t largest_entry_bytes() const { return capacity_ / 4; }
  // What it may hold now: its capacity, or less while calls need the memory.
  [[nodiscard]] int64_t room() const { return room_; }
  // Evicts at once what no longer fits.
  void SetRoom(int64_t bytes);

  // Null if there is none. Only the second may wait, for the disk.
  SharedEntry FindInMemory(const Digest& key);
  SharedEntry Find(Kind kind, const Digest& key);
  // It takes the place of any under that key, if it fits.
  void Put(Kind kind, const Digest& key, const SharedEntry& entry, bool to_disk);
  void Clear();

  // Whether the key was given here lately. It may forget.
  bool HasSeen(const Digest& key);

  // The same one for all who hold it at once.
  std::shared_ptr<Flight> FlightFor(const Digest& key);

  // Only the finder knows whether an entry was of use, so it does the counting.
  void Count(Kind kind, Outcome outcome) { ++CountsOf(kind).by_outcome[outcome]; }
  [[nodiscard]] const Counts& counts(Kind kind) const { return counts_[static_cast<size_t>(kind)]; }
  [[nodiscard]] const DiskTier* disk() const { return disk_.get(); }  // May be null.

 private:
  struct Item {
    Digest key;
    Kind kind;
    int64_t bytes;
    SharedEntry entry;
  };
  using Items = std::list<Item>;  // The one used last comes first.

  Counts& CountsOf(Kind kind) { return counts_[static_cast<size_t>(kind)]; }
  Items& ListOf(Kind kind) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return kind == Kind::kChunk || kind == Kind::kMetadata ? read_ : computed_;
  }
  // These move items to `dropped`, which is freed once the lock is released.
  void Remove(Items::iterator item, Items& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EvictToFit(Items& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t capacity_;
  std::atomic<int64_t> room_;
  std::atomic<int64_t> bytes_ = 0;
  std::array<Counts, kKindNames.size()> counts_;

  Mutex mutex_;
  Items read_ ABSL_GUARDED_BY(mutex_);
  Items computed_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<Digest, Items::iterator, DigestHash> index_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<Digest, std::weak_ptr<Flight>, DigestHash> flights_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint32_t> seen_ ABSL_GUARDED_BY(mutex_);
  // Last, so that it can still write the entries as it closes.
  const std::shared_ptr<DiskTier> disk_;
};

}  // namespace tenfold::cache
