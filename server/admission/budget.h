// The server's memory limit, which calls draw on before they allocate. Thread-safe.
//
// Calls enter the main pool in order of arrival, and stored tensors lie there too. A reserve is
// kept for small calls, so that they never wait for large ones. A call is in one or the other.
// The cache has what is free of the main pool, and gives it up the moment that a call is granted
// it.
//
// A call that has begun goes before new ones, and may wait only for what it could be given while
// every earlier waiter keeps what it holds. So the latest waiter can always proceed once the
// running calls end, and nothing deadlocks.
//
// A named caller's calls must also fit its quota. One that waits for that holds up nobody else.
// Callers take turns in each queue, and a named one never has more places there than are left free,
// so a flood from one leaves room for the rest.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "server/admission/options.h"
#include "server/methods/memory.h"
#include "server/methods/resources.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::server {

// RESOURCE_EXHAUSTED with a retry hint.
absl::Status Overloaded(const std::string& message);

// What a call asks for memory for. Each has a queue, and they are served in this order.
enum class Need : uint8_t {
  kGrow,        // The call is running already.
  kAdmitSmall,  // It may be charged as a large one until it is read, which takes microseconds.
  kAdmit,
};

class MemoryBudget {
 public:
  struct Usage {
    int64_t call_bytes = 0;
    int64_t stored_bytes = 0;
    int64_t queued_calls = 0;
    int64_t calls_at_quota = 0;  // Of those, the ones that wait for their own caller's.
  };
  // What one named caller's calls have been granted.
  struct Holdings {
    int64_t bytes = 0;
    int64_t calls = 0;
  };

  // Precondition: the limits are resolved. The cache may be null.
  explicit MemoryBudget(const Limits& limits, std::shared_ptr<cache::Cache> cache = nullptr);

  [[nodiscard]] Usage usage() const;
  [[nodiscard]] Holdings HoldingsOf(const std::string& caller) const;

 private:
  friend class MemoryAccount;
  enum Pool : uint8_t { kReserve, kMain };
  struct Share {
    // Whether its caller's quota has room for that much more.
    [[nodiscard]] bool QuotaAllows(int64_t more, bool can_wait) const;

    Pool pool = kReserve;
    int64_t bytes = 0;
    Holdings* holdings = nullptr;  // Its caller's, if that has a name.
    Quota quota = {};
    bool is_admitted = false;  // Whether it counts among the holdings' calls.
  };
  struct Waiter {
    Share* share;
    int64_t bytes;
    std::function<void()> granted;
    int64_t turn = 0;  // A queue is in this order. Each of a caller's waiters has a later one.

    [[nodiscard]] bool is_at_quota() const { return !share->QuotaAllows(bytes, true); }
  };
  using Queue = std::list<Waiter>;

  Queue& QueueFor(Need need) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return queues_[static_cast<size_t>(need)];
  }
  // The first that waits for the server's memory, or null.
  const Share* FirstInLine(Need need) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool TryGrant(Share& share, int64_t bytes, Need need, bool can_wait)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasPlace(const Share& share, Need need) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Enqueue(Waiter waiter, Need need) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Lowers the share by up to `bytes`, adds `stored` to the store's, and grants what then fits.
  void GiveBack(Share& share, int64_t bytes, int64_t stored = 0) ABSL_LOCKS_EXCLUDED(mutex_);
  void ResizeCache() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Limits limits_;
  const std::shared_ptr<cache::Cache> cache_;
  mutable Mutex mutex_;  // Also guards every Share.
  std::array<int64_t, 2> used_ ABSL_GUARDED_BY(mutex_) = {};
  int64_t stored_ ABSL_GUARDED_BY(mutex_) = 0;  // Of the main pool, beside what used_ counts.
  std::array<Queue, 3> queues_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Holdings> holdings_ ABSL_GUARDED_BY(mutex_);  // None is ever removed.
};

// What one call holds. It all goes back on destruction. The budget and the caller must outlive it.
class MemoryAccount final : public Memory {
 public:
  explicit MemoryAccount(MemoryBudget& budget, const Caller* caller = nullptr);
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;
  ~MemoryAccount() override;

  // True if the account has the bytes now. Otherwise `granted` is called once it does, on whichever
  // thread freed them, so it should only hand off. With none, the request is refused instead.
  // Precondition: the account is not waiting.
  absl::StatusOr<bool> Request(int64_t bytes, Need need, std::function<void()> granted);
  void StopWaiting();
  // The refusal for a call that has waited for that long.
  [[nodiscard]] absl::Status WaitedTooLong(double seconds) const;

  absl::Status GrowNow(int64_t bytes) override {
    return Request(bytes, Need::kGrow, nullptr).status();
  }
  void Release(int64_t bytes) override { budget_.GiveBack(share_, bytes); }
  void ShrinkTo(int64_t bytes) { Release(std::max<int64_t>(held() - bytes, 0)); }
  std::shared_ptr<const void> TransferToStore(int64_t bytes) override;

  [[nodiscard]] int64_t held() const;
  // Whether it has ever had to wait, or been refused, because of its own caller's quota.
  [[nodiscard]] bool met_quota() const { return met_quota_; }

 private:
  // An error if waiting would be in vain.
  absl::Status CheckCanWait(int64_t bytes, Need need, bool can_wait)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(budget_.mutex_);
  [[nodiscard]] absl::Status AtQuota(const std::string& outcome) const;

  MemoryBudget& budget_;
  const Caller* const caller_;
  MemoryBudget::Share share_;
  std::atomic<bool> met_quota_ = false;
};

}  // namespace tenfold::server
