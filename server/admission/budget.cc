#include "server/admission/budget.h"

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::server {

absl::Status Overloaded(const std::string& message) {
  // gRPC's retry policy follows the hint exactly, so without jitter refused callers return as one.
  thread_local std::minstd_rand random(std::random_device{}());
  const Duration delay(std::uniform_int_distribution(100, 300)(random));
  return WithRetryDelay(
      absl::ResourceExhaustedError(absl::StrCat("the server is overloaded: ", message)), delay);
}

MemoryBudget::MemoryBudget(const Limits& limits)
    : limits_(limits),
      capacity_{limits.small_pool_bytes(), limits.express_pool_bytes(), limits.main_pool_bytes()} {}

MemoryBudget::Usage MemoryBudget::usage() const {
  const std::lock_guard lock(mutex_);
  return {used_[kSmall] + used_[kExpress] + used_[kMain], stored_,
          std::ssize(growing_) + std::ssize(express_) + std::ssize(entering_)};
}

int64_t MemoryBudget::Free(Pool pool) const {
  const int64_t main = capacity_[kMain] - used_[kMain] - stored_;
  if (pool == kMain) return main;
  // A small call may store a tensor while the main pool is full. The small pool covers the excess.
  return capacity_[pool] - used_[pool] + (pool == kSmall ? std::min<int64_t>(main, 0) : 0);
}

bool MemoryBudget::MayEnterMain(int64_t bytes) const {
  const int64_t headroom = used_[kMain] == 0 ? 0 : limits_.growth_headroom_bytes();
  return growing_.empty() && bytes <= Free(kMain) - headroom;
}

void MemoryBudget::Serve(std::unique_lock<std::mutex> lock) {
  std::vector<MemoryAccount::Granted> granted;
  const auto grant = [&](MemoryAccount* account, Pool pool) {
    account->Take(pool, account->wanted_);
    account->queue_ = nullptr;
    granted.push_back(std::exchange(account->granted_, nullptr));
  };
  growing_.remove_if([&](MemoryAccount* account) {
    if (account->wanted_ <= Free(kMain)) grant(account, kMain);
    return account->queue_ == nullptr;
  });
  for (; !entering_.empty() && MayEnterMain(entering_.front()->wanted_); entering_.pop_front()) {
    grant(entering_.front(), kMain);
  }
  for (; !express_.empty(); express_.pop_front()) {
    MemoryAccount* account = express_.front();
    if (account->wanted_ <= Free(kExpress)) {
      grant(account, kExpress);
    } else if (entering_.empty() && MayEnterMain(account->wanted_)) {
      grant(account, kMain);
    } else {
      break;
    }
  }
  lock.unlock();
  for (const MemoryAccount::Granted& tell : granted) tell();
}

MemoryAccount::~MemoryAccount() {
  StopWaiting();
  ShrinkTo(0);
}

// No call takes more than a quarter of what is left, so the largest of the small calls cannot crowd
// out the smallest.
bool MemoryAccount::FitsSmallPool(int64_t bytes) const {
  const int64_t left = budget_.Free(Pool::kSmall) + held_[Pool::kSmall];
  return bytes <= std::min(left / 4, 4 * kMiB) - Total();
}

absl::Status MemoryAccount::CheckPossible(int64_t bytes) const {
  const int64_t most = budget_.capacity_[Pool::kMain] - budget_.stored_ - held_[Pool::kMain];
  if (bytes <= most) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the call needs ", bytes, " more bytes of memory, but the server's limit of ",
                   budget_.limits_.memory_bytes, " bytes, of which stored tensors hold ",
                   budget_.stored_, ", leaves it at most ", most));
}

void MemoryAccount::Take(Pool pool, int64_t bytes) {
  held_[pool] += bytes;
  budget_.used_[pool] += bytes;
}

bool MemoryAccount::TryTake(int64_t bytes) {
  if (FitsSmallPool(bytes)) {
    Take(Pool::kSmall, bytes);
  } else if (bytes <= budget_.Free(Pool::kMain)) {
    Take(Pool::kMain, bytes);
  } else {
    return false;
  }
  return true;
}

void MemoryAccount::GiveBack(int64_t bytes) {
  for (const Pool pool : {Pool::kExpress, Pool::kMain, Pool::kSmall}) {
    const int64_t part = std::min(bytes, held_[pool]);
    Take(pool, -part);
    bytes -= part;
  }
}

absl::StatusOr<MemoryAccount::Grant> MemoryAccount::Wait(MemoryBudget::Queue& queue, int64_t bytes,
                                                         Granted granted) {
  const int64_t most = budget_.limits_.max_queued_calls;
  if (&queue != &budget_.express_ && std::ssize(queue) >= most) {
    return Overloaded(absl::StrCat("its memory is in use and its queue of ", most, " is full"));
  }
  queue.push_back(this);
  queue_ = &queue;
  wanted_ = bytes;
  granted_ = std::move(granted);
  return Grant::kLater;
}

absl::StatusOr<MemoryAccount::Grant> MemoryAccount::Admit(int64_t bytes, bool probably_small,
                                                          Granted granted) {
  const std::lock_guard lock(budget_.mutex_);
  if (FitsSmallPool(bytes)) {
    Take(Pool::kSmall, bytes);
    return Grant::kNow;
  }
  TENFOLD_RETURN_IF_ERROR(CheckPossible(bytes));
  if (budget_.entering_.empty() && budget_.MayEnterMain(bytes)) {
    Take(Pool::kMain, bytes);
    return Grant::kNow;
  }
  const bool express = probably_small && bytes <= budget_.capacity_[Pool::kExpress];
  if (express && budget_.express_.empty() && bytes <= budget_.Free(Pool::kExpress)) {
    Take(Pool::kExpress, bytes);
    return Grant::kNow;
  }
  const bool has_place = std::ssize(budget_.express_) < budget_.limits_.max_queued_small_calls;
  return Wait(express && has_place ? budget_.express_ : budget_.entering_, bytes,
              std::move(granted));
}

absl::StatusOr<MemoryAccount::Grant> MemoryAccount::Grow(int64_t bytes, Granted granted) {
  const std::lock_guard lock(budget_.mutex_);
  if (TryTake(bytes)) return Grant::kNow;
  TENFOLD_RETURN_IF_ERROR(CheckPossible(bytes));
  int64_t stuck = budget_.stored_ + held_[Pool::kMain];
  for (const MemoryAccount* waiter : budget_.growing_) stuck += waiter->held_[Pool::kMain];
  if (bytes > budget_.capacity_[Pool::kMain] - stuck) {
    return Overloaded("calls that are waiting for more memory hold what this one needs");
  }
  return Wait(budget_.growing_, bytes, std::move(granted));
}

absl::Status MemoryAccount::GrowNow(int64_t bytes) {
  const std::lock_guard lock(budget_.mutex_);
  if (TryTake(bytes)) return absl::OkStatus();
  TENFOLD_RETURN_IF_ERROR(CheckPossible(bytes));
  return Overloaded("other calls hold the memory that this one needs to go on");
}

void MemoryAccount::StopWaiting() {
  Granted dropped;  // Outlives the lock.
  std::unique_lock lock(budget_.mutex_);
  if (queue_ == nullptr) return;
  std::exchange(queue_, nullptr)->remove(this);
  dropped.swap(granted_);
  budget_.Serve(std::move(lock));
}

void MemoryAccount::Release(int64_t bytes) {
  std::unique_lock lock(budget_.mutex_);
  GiveBack(bytes);
  budget_.Serve(std::move(lock));
}

void MemoryAccount::ShrinkTo(int64_t bytes) {
  std::unique_lock lock(budget_.mutex_);
  GiveBack(std::max<int64_t>(Total() - bytes, 0));
  for (const Pool from : {Pool::kExpress, Pool::kMain}) {
    const int64_t moved = held_[from];
    Take(from, -moved);
    if (!TryTake(moved)) Take(from, moved);
  }
  budget_.Serve(std::move(lock));
}

std::shared_ptr<const void> MemoryAccount::TransferToStore(int64_t bytes) {
  std::unique_lock lock(budget_.mutex_);
  GiveBack(bytes);
  budget_.stored_ += bytes;
  budget_.Serve(std::move(lock));
  return {&budget_, [bytes](MemoryBudget* budget) {
            std::unique_lock releasing(budget->mutex_);
            budget->stored_ -= bytes;
            budget->Serve(std::move(releasing));
          }};
}

int64_t MemoryAccount::held() const {
  const std::lock_guard lock(budget_.mutex_);
  return Total();
}

}  // namespace tenfold::server
