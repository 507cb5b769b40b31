// The store and the engine's pool, used by many threads at once.
#include <thread>

#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

void OnManyThreads(const std::function<void()>& work) {
  std::vector<std::jthread> threads(6);
  for (std::jthread& thread : threads) thread = std::jthread(work);
}

TEST(Threads, ThePoolRunsEachTaskOfNestedLoopsOnceForEveryCaller) {
  ThreadPool pool(4);
  OnManyThreads([&] {
    std::vector<int> runs(64);
    for (int round = 0; round < 50; ++round) {
      pool.ForEach(8, [&](int64_t i) { pool.ForEach(8, [&](int64_t j) { ++runs[8 * i + j]; }); });
    }
    EXPECT_EQ(runs, std::vector<int>(64, 50));
  });
}

TEST(Threads, CallersStoreReduceAndDeleteSideBySide) {
  TestServer server;
  const Channel channel = Dial(server.address());
  const v1::Tensor ones = SumOfOnes(4 * kMiB).tensor();
  const std::string shared = Put(channel, ones).value();
  OnManyThreads([&] {
    v1::DeleteRequest own;
    own.set_handle(Put(channel, ones).value());
    for (const std::string& handle : {shared, own.handle()}) {
      auto request = Parse<v1::ReduceRequest>("spec { ops: [OP_SUM, OP_VAR, OP_ARGMAX] }");
      request.set_handle(handle);
      EXPECT_EQ(FirstValue(ResultOf(Reduce(channel, request))), 4 * kMiB);
    }
    EXPECT_TRUE(RawCall(channel, "Delete").Write(own).Finish().ok());
  });
  ASSERT_TRUE(server.BecomesIdle());
  EXPECT_EQ(server.Metric("tenfold_stored_tensors"), 1);
}

}  // namespace
}  // namespace tenfold::testing
