#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <span>
#include <thread>
#include <vector>

#include "tenfold/core/engine/context.h"

namespace tenfold {
namespace {

void CountLeaves(ThreadPool& pool, std::span<int> leaves) {
  if (leaves.size() == 1) {
    ++leaves[0];
    return;
  }
  pool.ForEach(2, [&](int64_t side) {
    CountLeaves(pool,
                side == 0 ? leaves.first(leaves.size() / 2) : leaves.subspan(leaves.size() / 2));
  });
}

TEST(ThreadPool, RunsEachNestedTaskOnceForEachOfManyCallers) {
  ThreadPool pool(4);
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      std::vector<int> leaves(3001);
      CountLeaves(pool, leaves);
      EXPECT_EQ(std::ranges::count(leaves, 1), 3001);
    });
  }
}

TEST(ThreadPool, UsesAllOfItsThreadsAtOnce) {
  ThreadPool pool(5);
  std::latch together(5);
  std::vector<std::thread::id> ids(5);
  pool.ForEach(5, [&](int64_t task) {
    ids[task] = std::this_thread::get_id();
    together.arrive_and_wait();
  });
  std::ranges::sort(ids);
  EXPECT_EQ(std::ranges::adjacent_find(ids), ids.end());
}

TEST(ThreadPool, AWorkersExceptionReachesTheCaller) {
  ThreadPool pool(2);
  std::latch together(2);
  const auto fail_elsewhere = [&, caller = std::this_thread::get_id()](int64_t) {
    together.arrive_and_wait();
    if (std::this_thread::get_id() != caller) throw std::bad_alloc();
  };
  EXPECT_THROW(pool.ForEach(2, fail_elsewhere), std::bad_alloc);
  std::atomic<int> runs = 0;
  pool.ForEach(10, [&](int64_t) { ++runs; });
  EXPECT_EQ(runs, 10);
}

TEST(ThreadPool, ItsDefaultSizeFollowsAffinity) {
  const std::jthread pinned([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(ThreadPool().threads(), 1);
  });
}

}  // namespace
}  // namespace tenfold
