#include "server/admission/workers.h"

#include <gtest/gtest.h>

#include <atomic>

namespace tenfold::server {
namespace {

TEST(Workers, TasksStillTakeTurnsOnceNoMoreMayBegin) {
  std::atomic<bool> second_began = false;
  std::atomic<bool> first_ended = false;
  {
    Workers workers(1, 0, /*max_paused=*/1);
    workers.Post([&] {
      while (!second_began) workers.GiveWay();
      first_ended = true;
    });
    workers.Post([&] {
      second_began = true;
      while (!first_ended) workers.GiveWay();
    });
  }
  EXPECT_TRUE(first_ended);
}

TEST(Workers, EveryTaskThatMayBeginDoesSoWhileTheOthersRun) {
  std::atomic<int> begun = 0;
  {
    Workers workers(2, 0, /*max_paused=*/4);
    for (int i = 0; i < 12; ++i) {
      workers.Post([&] {
        for (++begun; begun < 6;) workers.GiveWay();
      });
    }
  }
  EXPECT_EQ(begun, 12);
}

}  // namespace
}  // namespace tenfold::server
