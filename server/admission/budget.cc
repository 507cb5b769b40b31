#include "server/admission/budget.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tenfold/core/cache/cache.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::server {

using enum Need;

namespace {

absl::Status RefusedForNow(const std::string& message) {
  // gRPC's retry policy follows the hint exactly, so without jitter refused callers return as one.
  thread_local std::minstd_rand random(std::random_device{}());
  const Duration delay(std::uniform_int_distribution(100, 300)(random));
  return WithRetryDelay(absl::ResourceExhaustedError(message), delay);
}

}  // namespace

absl::Status Overloaded(const std::string& message) {
  return RefusedForNow("the server is overloaded: " + message);
}

MemoryBudget::MemoryBudget(const Limits& limits, std::shared_ptr<cache::Cache> cache)
    : limits_(limits), cache_(std::move(cache)) {
  const Lock lock(mutex_);
  ResizeCache();
}

void MemoryBudget::ResizeCache() {
  if (cache_ != nullptr) cache_->SetRoom(limits_.main_pool_bytes() - stored_ - used_[kMain]);
}

MemoryBudget::Usage MemoryBudget::usage() const {
  const Lock lock(mutex_);
  Usage usage{used_[kReserve] + used_[kMain], stored_};
  for (const Queue& queue : queues_) {
    usage.queued_calls += std::ssize(queue);
    usage.calls_at_quota += std::ranges::count_if(queue, &Waiter::is_at_quota);
  }
  return usage;
}

MemoryBudget::Holdings MemoryBudget::HoldingsOf(const std::string& caller) const {
  const Lock lock(mutex_);
  const auto found = holdings_.find(caller);
  return found != holdings_.end() ? found->second : Holdings();
}

bool MemoryBudget::Share::QuotaAllows(int64_t more, bool can_wait) const {
  if (holdings == nullptr) return true;
  const int64_t most = can_wait ? quota.awaited_memory_bytes() : quota.memory_bytes;
  return more <= most - holdings->bytes && (is_admitted || holdings->calls < quota.calls);
}

const MemoryBudget::Share* MemoryBudget::FirstInLine(Need need) {
  const Queue& queue = QueueFor(need);
  const auto first = std::ranges::find(queue, false, &Waiter::is_at_quota);
  return first != queue.end() ? first->share : nullptr;
}

bool MemoryBudget::HasPlace(const Share& share, Need need) {
  const Queue& queue = QueueFor(need);
  const int64_t places =
      need == kAdmitSmall ? limits_.max_queued_small_calls : limits_.max_queued_calls;
  const auto is_own = [&](const Waiter& waiter) {
    return waiter.share->holdings == share.holdings;
  };
  const int64_t own = share.holdings != nullptr ? std::ranges::count_if(queue, is_own) : 0;
  return own < places - std::ssize(queue);
}

// Start-time fair queuing, in which every call has the same size.
void MemoryBudget::Enqueue(Waiter waiter, Need need) {
  Queue& queue = QueueFor(need);
  if (const auto first = std::ranges::find(queue, false, &Waiter::is_at_quota);
      first != queue.end()) {
    waiter.turn = first->turn;
  }
  for (const Waiter& earlier : queue) {
    if (earlier.share->holdings != waiter.share->holdings) continue;
    waiter.turn = std::max(waiter.turn, earlier.turn + 1);
  }
  const auto place = std::ranges::upper_bound(queue, waiter.turn, {}, &Waiter::turn);
  queue.insert(place, std::move(waiter));
}

bool MemoryBudget::TryGrant(Share& share, int64_t bytes, Need need, bool can_wait) {
  if (!share.QuotaAllows(bytes, can_wait)) return false;
  constexpr int64_t kMaxSmallCallBytes = 4 * kMiB;
  const int64_t total = SaturatingAdd(share.bytes, bytes);
  used_[share.pool] -= share.bytes;

  const int64_t main = limits_.main_pool_bytes() - stored_ - used_[kMain];
  const auto is_next = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Share* first = FirstInLine(kAdmit);
    return (first == nullptr || first == &share) && FirstInLine(kGrow) == nullptr;
  };
  const int64_t headroom = used_[kMain] == 0 ? 0 : limits_.growth_headroom_bytes();
  const bool fits_main = need == kGrow ? total <= main : total <= main - headroom && is_next();

  // A small call may store a tensor while the main pool is full. The reserve covers the excess.
  const int64_t reserve = limits_.reserve_bytes() - used_[kReserve] + std::min<int64_t>(main, 0);
  const bool is_small = need == kAdmitSmall || (need == kGrow && total <= kMaxSmallCallBytes);
  // Each leaves room behind it, so that the largest of the small cannot crowd out the smallest.
  const bool fits_reserve =
      is_small && total + std::min(3 * total, limits_.memory_bytes / 64) <= reserve;

  if (fits_reserve || fits_main) {
    share.pool = fits_reserve && (share.pool == kReserve || !fits_main) ? kReserve : kMain;
    share.bytes = total;
    if (share.holdings != nullptr) {
      share.holdings->bytes += bytes;
      if (!std::exchange(share.is_admitted, true)) ++share.holdings->calls;
    }
  }
  used_[share.pool] += share.bytes;
  ResizeCache();
  return fits_reserve || fits_main;
}

void MemoryBudget::GiveBack(Share& share, int64_t bytes, int64_t stored) {
  Queue served;
  {
    const Lock lock(mutex_);
    bytes = std::min(bytes, share.bytes);
    share.bytes -= bytes;
    used_[share.pool] -= bytes;
    if (share.holdings != nullptr) share.holdings->bytes -= bytes;
    stored_ += stored;
    ResizeCache();
    for (const Need need : {kGrow, kAdmitSmall, kAdmit}) {
      Queue& queue = QueueFor(need);
      for (auto next = queue.begin(); next != queue.end();) {
        const auto waiter = next++;
        const bool fits = TryGrant(*waiter->share, waiter->bytes, need, /*can_wait=*/true);
        if (fits) served.splice(served.end(), queue, waiter);
        if (!fits && need == kAdmit && !waiter->is_at_quota()) break;
      }
    }
  }
  for (const Waiter& waiter : served) waiter.granted();
}

MemoryAccount::MemoryAccount(MemoryBudget& budget, const Caller* caller)
    : budget_(budget), caller_(caller) {
  if (caller == nullptr || caller->name.empty()) return;
  const Lock lock(budget_.mutex_);
  share_.holdings = &budget_.holdings_[caller->name];
  share_.quota = caller->quota;
}

MemoryAccount::~MemoryAccount() {
  StopWaiting();
  if (share_.holdings != nullptr) {
    const Lock lock(budget_.mutex_);
    if (share_.is_admitted) --share_.holdings->calls;
  }
  ShrinkTo(0);
}

absl::Status MemoryAccount::AtQuota(const std::string& outcome) const {
  const Quota& quota = share_.quota;
  return RefusedForNow(absl::StrCat(
      "the caller ", Quoted(caller_->name), " is at its limit of ", quota.calls, " calls",
      quota.memory_bytes < kNoLimit ? absl::StrCat(" or ", quota.memory_bytes, " bytes") : "",
      " at once: ", outcome));
}

absl::Status MemoryAccount::WaitedTooLong(double seconds) const {
  if (met_quota_) return AtQuota(absl::StrCat("the call waited for ", seconds, " s"));
  return Overloaded(absl::StrCat("no memory came free within ", seconds, " s"));
}

absl::Status MemoryAccount::CheckCanWait(int64_t bytes, Need need, bool can_wait) {
  const Limits& limits = budget_.limits_;
  const Quota& quota = share_.quota;
  int64_t most = limits.main_pool_bytes() - budget_.stored_ - share_.bytes;
  int64_t own_most = (can_wait ? quota.awaited_memory_bytes() : quota.memory_bytes) - share_.bytes;
  if (bytes > own_most && own_most < most) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the call needs ", bytes, " more bytes of memory, but its caller's limit of ",
        quota.memory_bytes, " bytes leaves it at most ", std::max<int64_t>(own_most, 0)));
  }
  if (bytes > most) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the call needs ", bytes, " more bytes of memory, but the server's limit of ",
                     limits.memory_bytes, " bytes, of which stored tensors hold ", budget_.stored_,
                     ", leaves it at most ", most));
  }
  for (const MemoryBudget::Waiter& waiter : budget_.QueueFor(kGrow)) {
    if (waiter.share->pool == MemoryBudget::kMain) most -= waiter.share->bytes;
    if (waiter.share->holdings == share_.holdings) own_most -= waiter.share->bytes;
  }
  if (can_wait && (need != kGrow || bytes <= std::min(most, own_most))) return absl::OkStatus();
  constexpr char kHeld[] = "other calls hold the memory that this one needs to go on";
  return share_.QuotaAllows(bytes, can_wait) ? Overloaded(kHeld) : AtQuota(kHeld);
}

absl::StatusOr<bool> MemoryAccount::Request(int64_t bytes, Need need,
                                            std::function<void()> granted) {
  const bool can_wait = static_cast<bool>(granted);
  Lock lock(budget_.mutex_);
  if (const MemoryBudget::Share before = share_; budget_.TryGrant(share_, bytes, need, can_wait)) {
    const bool has_left_room = before.bytes > 0 && before.pool != share_.pool;
    lock.unlock();
    if (has_left_room) Release(0);
    return true;
  }
  const bool is_at_quota = !share_.QuotaAllows(bytes, can_wait);
  if (is_at_quota) met_quota_ = true;
  TENFOLD_RETURN_IF_ERROR(CheckCanWait(bytes, need, can_wait));
  if (need == kAdmitSmall && !budget_.HasPlace(share_, need)) need = kAdmit;
  if (!budget_.HasPlace(share_, need)) {
    if (is_at_quota) return AtQuota("its share of the queue is full");
    return Overloaded(absl::StrCat("its memory is in use and its queue of ",
                                   budget_.limits_.max_queued_calls, " is full"));
  }
  budget_.Enqueue({&share_, bytes, std::move(granted)}, need);
  return false;
}

void MemoryAccount::StopWaiting() {
  MemoryBudget::Queue dropped;  // Outlives the lock.
  {
    const Lock lock(budget_.mutex_);
    for (MemoryBudget::Queue& queue : budget_.queues_) {
      const auto own = std::ranges::find(queue, &share_, &MemoryBudget::Waiter::share);
      if (own != queue.end()) dropped.splice(dropped.end(), queue, own);
    }
  }
  if (!dropped.empty()) Release(0);  // The next in line may fit.
}

std::shared_ptr<const void> MemoryAccount::TransferToStore(int64_t bytes) {
  budget_.GiveBack(share_, bytes, bytes);
  return {&budget_, [bytes](MemoryBudget* budget) {
            MemoryBudget::Share none;
            budget->GiveBack(none, 0, -bytes);
          }};
}

int64_t MemoryAccount::held() const {
  const Lock lock(budget_.mutex_);
  return share_.bytes;
}

}  // namespace tenfold::server
