// What a load test sends, how fast, and what makes it pass. Plain values.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/plan/spec.h"

namespace tenfold::cli {

using Seconds = std::chrono::duration<double>;

enum class InputMode : uint8_t { kAuto, kUnary, kStream, kStored, kFile };
inline constexpr std::array<std::string_view, 5> kInputModeNames = {"auto", "unary", "stream",
                                                                    "stored", "file"};

struct ReduceFlags;

struct Workload {
  std::vector<Op> ops = {Op::kSum};
  DType dtype = DType::kFloat32;
  Dims shape = {1024, 1024};
  std::optional<Dims> axes;
  bool has_weights = false;
  std::optional<int> groups;  // How many labels split each group.
  InputMode input = InputMode::kAuto;
  std::optional<int> batch;  // How many reductions a call carries, if it is a batch.
  Seconds timeout{30};
  bool has_own_timeout = false;  // Such a part of a mix may be meant to give up.
  int weight = 1;
  // A real query, and its line. Of the members above, it uses only the timeout.
  std::shared_ptr<const ReduceFlags> query;
  std::string query_text;

  // Sets one of the keys that ToString writes.
  absl::Status Set(std::string_view key, std::string_view value);
  // Sets each of "op=sum,max shape=8,8".
  absl::Status SetAll(std::string_view settings);
  [[nodiscard]] std::string ToString() const;
};

struct LoadConfig {
  std::vector<Workload> workloads;
  std::vector<size_t> replay_order;  // The workload of each line, if a file is replayed.
  int concurrency = 8;
  int connections = 1;
  bool fresh_connections = false;
  std::optional<double> rate;  // Calls a second in an open loop. Absent: a closed loop.
  bool backoff = false;
  Seconds warmup{1};
  Seconds duration{10};
  std::optional<Seconds> max_p99;
  std::optional<double> max_error_rate;
  std::string data_root;  // Where the server's data root is, for inputs that are files.
  std::string report_path;
  std::string command;  // For the report, without any token.
};

}  // namespace tenfold::cli
