// A client of a real server, and inputs for it.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "tenfold/client/client.h"
#include "tests/server/test_server.h"

namespace tenfold::testing {

inline constexpr int64_t kLowMessageLimit = 4096;

struct Served {
  explicit Served(const server::Options& options = TestOptions()) : server(options) {}

  static server::Options WithLowMessageLimit() {
    server::Options options = TestOptions();
    options.limits.max_message_bytes = kLowMessageLimit;
    return options;
  }

  // Whether the server soon records the end of one call. The client's health watch stays open.
  [[nodiscard]] bool Ends(const std::string& method) const {
    const std::string series = "tenfold_call_duration_seconds_count{method=\"" + method + "\"}";
    return Eventually([&] { return server.Metric(series) == 1; });
  }

  TestServer server;
  const Client client = Client::Connect(server.address()).value();
};

// 0, 1, 2 and so on.
inline Tensor Ramp(const Dims& shape) {
  Tensor tensor(DType::kFloat64, shape);
  std::ranges::generate(tensor.mutable_values<double>(), [next = 0.0]() mutable { return next++; });
  return tensor;
}

inline double SumOfRamp(int64_t count) {
  return static_cast<double>(count) * static_cast<double>(count - 1) / 2;
}

inline const ReduceSpec kSum{.ops = {Op::kSum}};

// The first value of the first output. An error fails the test.
inline double First(const absl::StatusOr<Result>& result) {
  return result.value().outputs[0].values.DoubleAt(0);
}

}  // namespace tenfold::testing
