#include "server/admission/workers.h"

#include <gtest/gtest.h>

#include <atomic>

namespace tenfold::server {
namespace {

TEST(Workers, TasksStillTakeTurnsOnceNoMoreMayBegin) {
  std::atomic<bool> second_began = false;
  std::atomic<bool> first_ended = false;
  bool first_ended_in_time = false;
  {
    Workers workers(1, 0, /*max_paused=*/1);
    workers.Post([&] {
      while (!second_began) workers.GiveWay();
      first_ended = true;
    });
    workers.Post([&] {
      second_began = true;
      const auto give_up = Clock::now() + std::chrono::seconds(20);
      while (!first_ended && Clock::now() < give_up) workers.GiveWay();
      first_ended_in_time = first_ended;
    });
  }
  EXPECT_TRUE(first_ended_in_time);
}

}  // namespace
}  // namespace tenfold::server
