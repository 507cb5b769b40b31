// How the requests to one store have fared, for a server's metrics. Thread-safe.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace tenfold {

struct StoreTally {
  // That an object is absent or has changed is an answer like any other.
  enum Outcome : uint8_t { kAnswered, kDenied, kFailed };

  static constexpr std::array kBoundsInSeconds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                                  0.25,  0.5,    1.0,   2.5,  5.0,   10.0, 30.0};

  void Add(Outcome outcome, int64_t received_bytes, std::chrono::nanoseconds time) {
    const double seconds = std::chrono::duration<double>(time).count();
    ++by_outcome[outcome];
    ++by_time[std::ranges::lower_bound(kBoundsInSeconds, seconds) - kBoundsInSeconds.begin()];
    nanoseconds += time.count();
    bytes += received_bytes;
  }

  std::array<std::atomic<int64_t>, 3> by_outcome = {};
  // Each counts the requests that took at most its bound and more than the one before.
  std::array<std::atomic<int64_t>, kBoundsInSeconds.size() + 1> by_time = {};
  std::atomic<int64_t> nanoseconds = 0;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> failed_renewals = 0;  // Of its credentials.
};

}  // namespace tenfold
