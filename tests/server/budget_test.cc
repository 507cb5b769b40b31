// The memory budget's rules, and where its size comes from.
#include "server/admission/budget.h"

#include <gtest/gtest.h>

#include <array>
#include <future>
#include <list>
#include <random>
#include <thread>

#include "server/methods/machine.h"
#include "tenfold/core/cache/cache.h"
#include "tests/server/test_server.h"

namespace tenfold::server {
namespace {

using enum Need;

class Budget : public ::testing::Test {
 protected:
  std::function<void()> Note(char name) {
    return [this, name] { granted_ += name; };
  }

  const Limits limits_ = Resolve({.memory_bytes = 1024 * kMiB}).value();
  const int64_t main_ = limits_.main_pool_bytes();
  MemoryBudget budget_{limits_};
  MemoryAccount a_{budget_};
  MemoryAccount b_{budget_};
  MemoryAccount c_{budget_};
  std::string granted_;
};

TEST_F(Budget, CallsEnterInOrder) {
  ASSERT_TRUE(a_.Request(main_ - 200 * kMiB, kAdmit, {}).value());
  ASSERT_FALSE(b_.Request(300 * kMiB, kAdmit, Note('b')).value());
  ASSERT_FALSE(c_.Request(10 * kMiB, kAdmit, Note('c')).value());
  a_.ShrinkTo(0);
  EXPECT_EQ(granted_, "bc");
}

TEST_F(Budget, AFullCacheGivesWayToCallsAndStoredTensors) {
  const auto cache = std::make_shared<cache::Cache>(main_);
  const auto entry = std::make_shared<cache::Entry>();
  entry->tensors = {Tensor(DType::kUint8, {kMiB}).view()};
  const auto fill = [&] {
    for (int key = 0; key < 1024; ++key) {
      cache->Put(cache::Kind::kChunk, cache::DigestOf(key), entry, /*to_disk=*/false);
    }
  };
  const std::atomic<int64_t>& held = cache->counts(cache::Kind::kChunk).bytes;
  MemoryBudget budget(limits_, cache);
  MemoryAccount call(budget);
  fill();
  EXPECT_GT(held, main_ - 2 * kMiB);
  ASSERT_TRUE(call.Request(main_ - 100 * kMiB, kAdmit, {}).value());
  EXPECT_LE(held, 100 * kMiB);
  std::shared_ptr<const void> stored = call.TransferToStore(300 * kMiB);
  call.ShrinkTo(0);
  fill();
  EXPECT_LE(held, main_ - 300 * kMiB);
  stored = nullptr;
  fill();
  EXPECT_GT(held, main_ - 2 * kMiB);
}

TEST_F(Budget, AWaiterThatLeavesLetsTheNextIn) {
  ASSERT_TRUE(a_.GrowNow(main_ - 200 * kMiB).ok());
  ASSERT_FALSE(b_.Request(300 * kMiB, kAdmit, Note('b')).value());
  ASSERT_FALSE(c_.Request(10 * kMiB, kAdmit, Note('c')).value());
  b_.StopWaiting();
  EXPECT_EQ(granted_, "c");
}

TEST_F(Budget, TwoCallsNeverWaitForEachOther) {
  ASSERT_TRUE(a_.GrowNow(main_ / 2).ok());
  ASSERT_TRUE(b_.GrowNow(main_ / 2).ok());
  ASSERT_FALSE(a_.Request(main_ / 4, kGrow, Note('a')).value());
  EXPECT_TRUE(absl::IsResourceExhausted(b_.Request(main_ / 4, kGrow, Note('b')).status()));
  b_.ShrinkTo(0);
  EXPECT_EQ(granted_, "a");
}

TEST_F(Budget, AWrongGuessKeepsTheReserveUntilThereIsRoomElsewhere) {
  ASSERT_TRUE(a_.GrowNow(main_).ok());
  ASSERT_TRUE(b_.Request(64 * kMiB, kAdmitSmall, {}).value());
  ASSERT_FALSE(c_.Request(64 * kMiB, kAdmitSmall, Note('c')).value());
  b_.ShrinkTo(48 * kMiB);
  EXPECT_EQ(granted_, "");
  a_.Release(50 * kMiB);
  ASSERT_TRUE(b_.GrowNow(kMiB).ok());
  EXPECT_EQ(granted_, "c");
}

TEST_F(Budget, MiddlingCallsLeaveRoomForTinyOnes) {
  ASSERT_TRUE(a_.GrowNow(main_).ok());
  std::list<MemoryAccount> middling;
  for (int i = 0; i < 128; ++i)
    ASSERT_TRUE(middling.emplace_back(budget_).Request(kMiB, kAdmitSmall, [] {}).ok());
  EXPECT_TRUE(b_.Request(33 * kKiB, kAdmitSmall, {}).value());
  EXPECT_TRUE(b_.GrowNow(300 * kKiB).ok());
}

TEST_F(Budget, SmallTensorsStoredBesideAFullMainPoolStayWithinTheReserve) {
  ASSERT_TRUE(a_.GrowNow(main_).ok());
  std::vector<std::shared_ptr<const void>> stored;
  while (stored.size() < 200 && b_.GrowNow(kMiB).ok()) stored.push_back(b_.TransferToStore(kMiB));
  EXPECT_LE(budget_.usage().stored_bytes, limits_.reserve_bytes());
  a_.ShrinkTo(0);
  EXPECT_TRUE(c_.Request(kMiB, kAdmitSmall, {}).value());
}

TEST_F(Budget, RandomCallsStayWithinTheLimitAndAllEnd) {
  struct Caller {
    explicit Caller(MemoryBudget& budget) : account(budget) {}
    MemoryAccount account;
    bool waiting = false;
    int requests = 0;
  };
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  std::list<Caller> callers;
  const auto advance = [&] {
    auto caller = std::next(callers.begin(), random() % callers.size());
    if (caller->waiting) return;
    const int64_t bytes = int64_t{1} << (10 + random() % 20);
    const auto resume = [&waiting = caller->waiting] { waiting = false; };
    absl::StatusOr<bool> grant = absl::CancelledError();
    if (caller->requests == 0)
      grant = caller->account.Request(bytes, random() % 2 == 0 ? kAdmit : kAdmitSmall, resume);
    if (caller->requests == 1 || caller->requests == 2)
      grant = caller->account.Request(bytes, kGrow, resume);
    ++caller->requests;
    caller->waiting = grant.ok() && !*grant;
    if (!grant.ok()) callers.erase(caller);
  };
  for (int round = 0; round < 200'000 && (round < 20'000 || !callers.empty()); ++round) {
    if (round < 20'000 && callers.size() < 50) callers.emplace_back(budget_);
    advance();
    ASSERT_LE(budget_.usage().call_bytes, limits_.memory_bytes - limits_.queue_bytes());
  }
  EXPECT_TRUE(callers.empty());
  EXPECT_EQ(budget_.usage().call_bytes, 0);
}

TEST_F(Budget, CallsOnManyThreadsAllEndAndGiveEverythingBack) {
  std::atomic<int> served = 0;
  const auto call = [&](std::minstd_rand& random) {
    MemoryAccount account(budget_);
    for (const Need need : {random() % 2 == 0 ? kAdmit : kAdmitSmall, kGrow}) {
      const auto granted = std::make_shared<std::promise<void>>();
      const auto has = account.Request(int64_t{1} << (20 + random() % 9), need,
                                       [granted] { granted->set_value(); });
      if (!has.ok() || (!*has && random() % 4 == 0)) return;  // Some give up.
      if (!*has) granted->get_future().wait();
      EXPECT_LE(budget_.usage().call_bytes, limits_.memory_bytes - limits_.queue_bytes());
    }
    const std::shared_ptr<const void> stored = account.TransferToStore(kMiB);
    ++served;
  };
  std::vector<std::jthread> threads(8);
  for (unsigned seed = 1; std::jthread& thread : threads) {
    thread = std::jthread([&, random = std::minstd_rand(seed++)]() mutable {
      for (int i = 0; i < 500; ++i) call(random);
    });
  }
  threads.clear();
  EXPECT_GT(served, 0);
  EXPECT_EQ(budget_.usage().call_bytes + budget_.usage().stored_bytes, 0);
}

class Quotas : public Budget {
 protected:
  const Sources none_ = Sources::Create({}).value();
  const Caller ana_{"ana", none_, {}, {.memory_bytes = 128 * kMiB, .calls = 3}};
  const Caller bob_{"bob", none_, {}};
};

TEST_F(Quotas, ACallThatWaitsForItsCallersMemoryHoldsUpNobodyElse) {
  MemoryAccount first(budget_, &ana_);
  MemoryAccount second(budget_, &ana_);
  ASSERT_TRUE(first.Request(100 * kMiB, kAdmit, Note('1')).value());
  ASSERT_FALSE(second.Request(20 * kMiB, kAdmit, Note('2')).value());
  EXPECT_TRUE(a_.Request(300 * kMiB, kAdmit, Note('a')).value());
  EXPECT_EQ(budget_.usage().calls_at_quota, 1);
  EXPECT_TRUE(first.GrowNow(28 * kMiB).ok());
  EXPECT_FALSE(first.GrowNow(1).ok());
  first.ShrinkTo(0);
  EXPECT_EQ(granted_, "2");
}

TEST_F(Quotas, ACallersCallsNeverWaitForEachOther) {
  MemoryAccount first(budget_, &ana_);
  MemoryAccount second(budget_, &ana_);
  ASSERT_TRUE(first.GrowNow(50 * kMiB).ok());
  ASSERT_TRUE(second.GrowNow(50 * kMiB).ok());
  ASSERT_FALSE(first.Request(30 * kMiB, kGrow, Note('1')).value());
  EXPECT_TRUE(absl::IsResourceExhausted(second.Request(30 * kMiB, kGrow, Note('2')).status()));
  second.ShrinkTo(0);
  EXPECT_EQ(granted_, "1");
}

TEST_F(Quotas, AFloodFromOneCallerLeavesPlacesAndTurnsToAnother) {
  ASSERT_TRUE(a_.GrowNow(main_).ok());
  std::list<MemoryAccount> flood;
  while (flood.emplace_back(budget_, &bob_).Request(100 * kMiB, kAdmit, Note('b')).ok()) continue;
  EXPECT_EQ(budget_.usage().queued_calls, limits_.max_queued_calls / 2);
  MemoryAccount late(budget_, &ana_);
  ASSERT_FALSE(late.Request(100 * kMiB, kAdmit, Note('a')).value());
  a_.ShrinkTo(0);
  EXPECT_EQ(granted_.substr(0, 3), "bab");
}

TEST_F(Quotas, RandomCallsStayWithinThemAndAllEnd) {
  struct Open {
    Open(MemoryBudget& budget, const Caller* caller) : account(budget, caller) {}
    MemoryAccount account;
    bool waiting = false;
    int requests = 0;
  };
  std::mt19937 random(11);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  const std::array<const Caller*, 3> callers = {&ana_, &bob_, nullptr};
  std::list<Open> calls;
  for (int round = 0; round < 200'000 && (round < 20'000 || !calls.empty()); ++round) {
    if (round < 20'000 && calls.size() < 50) calls.emplace_back(budget_, callers[random() % 3]);
    const auto call = std::next(calls.begin(), random() % calls.size());
    if (call->waiting) continue;
    const Need first = random() % 2 == 0 ? kAdmit : kAdmitSmall;
    const auto resume = [&waiting = call->waiting] { waiting = false; };
    absl::StatusOr<bool> grant = absl::CancelledError();
    if (const int made = call->requests++; made < 3) {
      grant = call->account.Request(kKiB << random() % 20, made == 0 ? first : kGrow, resume);
    }
    call->waiting = grant.ok() && !*grant;
    if (!grant.ok()) calls.erase(call);
    const MemoryBudget::Holdings held = budget_.HoldingsOf("ana");
    ASSERT_LE(held.bytes, ana_.quota.memory_bytes);
    ASSERT_LE(held.calls, ana_.quota.calls);
  }
  EXPECT_TRUE(calls.empty());
  EXPECT_EQ(budget_.HoldingsOf("ana").calls + budget_.HoldingsOf("bob").bytes, 0);
}

TEST(Limits, TheDefaultsWorkForAnyMemoryLimit) {
  for (int64_t memory = 64 * kMiB; memory < int64_t{1} << 44; memory += memory / 7) {
    const absl::StatusOr<Limits> limits = Resolve({.memory_bytes = memory});
    ASSERT_TRUE(limits.ok()) << limits.status();
    EXPECT_GT(limits->store_bytes, memory / 7);
    EXPECT_GE(limits->max_queued_calls, 128);
  }
}

TEST(Machine, TheContainersLimitIsTheLowestOfItsAncestors) {
  testing::TempDirectory root;
  root.Write("proc/self/cgroup", "0::/pod/box\n");
  root.Write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  EXPECT_EQ(ContainerMemoryLimit(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/pod/memory.max", "2000\n");
  EXPECT_EQ(ContainerMemoryLimit(root.path()), 2000);
  root.Write("sys/fs/cgroup/pod/box/memory.high", "1500\n");
  EXPECT_EQ(ContainerMemoryLimit(root.path()), 1500);

  // Under version 1 a container sees its own group at the mount's root.
  root.Write("proc/self/cgroup", "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  EXPECT_EQ(ContainerMemoryLimit(root.path()), 1000);
}

}  // namespace
}  // namespace tenfold::server
