// The server's memory limit, as pools that calls draw on before they allocate. Thread-safe.
//
// - The main pool holds most calls, and stored tensors. Calls enter it in order of arrival.
// - The small pool holds calls that are known to be small, so that they never wait for large ones.
// - The express pool has room for one largest message. It is for a call that is probably small but
//   must be charged as a large one until it is read, which for a small one takes microseconds.
//
// A call asks twice: to be read, and then for its states and results. The second kind of request
// goes first, and may wait only if it could be met while every earlier waiter keeps what it holds.
// So the latest waiter can always proceed once the running calls end, and nothing deadlocks.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "server/admission/options.h"
#include "server/methods/memory.h"

namespace tenfold::server {

// RESOURCE_EXHAUSTED with a retry hint.
absl::Status Overloaded(const std::string& message);

class MemoryAccount;

class MemoryBudget {
 public:
  struct Usage {
    int64_t call_bytes = 0;
    int64_t stored_bytes = 0;
    int64_t queued_calls = 0;
  };

  // Precondition: the limits are resolved.
  explicit MemoryBudget(const Limits& limits);

  [[nodiscard]] Usage usage() const;

 private:
  friend class MemoryAccount;
  enum Pool : uint8_t { kSmall, kExpress, kMain, kPoolCount };
  using Queue = std::list<MemoryAccount*>;

  [[nodiscard]] int64_t Free(Pool pool) const;
  [[nodiscard]] bool MayEnterMain(int64_t bytes) const;
  // Grants what now fits, and releases the lock before it tells the waiters.
  void Serve(std::unique_lock<std::mutex> lock);

  const Limits limits_;
  const std::array<int64_t, kPoolCount> capacity_;
  mutable std::mutex mutex_;
  std::array<int64_t, kPoolCount> used_ = {};
  int64_t stored_ = 0;  // Of the main pool, beside what used_ counts.
  Queue growing_;
  Queue express_;
  Queue entering_;
};

// What one call holds. It all goes back on destruction. The budget must outlive it.
class MemoryAccount final : public Memory {
 public:
  enum class Grant : uint8_t { kNow, kLater };
  // Called once for a kLater, on whichever thread freed the memory, so it should only hand off.
  using Granted = std::function<void()>;

  explicit MemoryAccount(MemoryBudget& budget) : budget_(budget) {}
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;
  ~MemoryAccount() override;

  // The call's first request, and any later one. Precondition: the account is not waiting.
  absl::StatusOr<Grant> Admit(int64_t bytes, bool probably_small, Granted granted);
  absl::StatusOr<Grant> Grow(int64_t bytes, Granted granted);

  // Grow for work that cannot wait.
  absl::Status GrowNow(int64_t bytes) override;

  // Gives up the request that is waiting, if any.
  void StopWaiting();

  void Release(int64_t bytes) override;
  // Releases all but `bytes`, and leaves the scarcer pools if it can.
  void ShrinkTo(int64_t bytes);

  std::shared_ptr<const void> TransferToStore(int64_t bytes) override;

  [[nodiscard]] int64_t held() const;

 private:
  friend class MemoryBudget;
  using Pool = MemoryBudget::Pool;

  // These need the budget's lock.
  [[nodiscard]] int64_t Total() const { return held_[0] + held_[1] + held_[2]; }
  [[nodiscard]] bool FitsSmallPool(int64_t bytes) const;
  [[nodiscard]] absl::Status CheckPossible(int64_t bytes) const;
  void Take(Pool pool, int64_t bytes);
  bool TryTake(int64_t bytes);
  void GiveBack(int64_t bytes);
  absl::StatusOr<Grant> Wait(MemoryBudget::Queue& queue, int64_t bytes, Granted granted);

  MemoryBudget& budget_;
  std::array<int64_t, MemoryBudget::kPoolCount> held_ = {};
  MemoryBudget::Queue* queue_ = nullptr;
  int64_t wanted_ = 0;
  Granted granted_;
};

}  // namespace tenfold::server
