// The CLI's commands, after their flags have been read. Each returns the exit code.
#pragma once

#include <optional>
#include <string>

#include "client/cli/load/config.h"
#include "tenfold/client/client.h"

namespace tenfold::cli {

enum ExitCode : uint8_t { kSuccess = 0, kFailure = 1, kUsageError = 2, kLoadTestFailed = 3 };

struct CommonFlags {
  std::string server = "127.0.0.1:50051";
  ClientOptions client;
  std::optional<Seconds> timeout;
  bool json = false;

  [[nodiscard]] absl::StatusOr<Client> Connect() const { return Client::Connect(server, client); }
  [[nodiscard]] CallOptions call_options() const;
  // Says what went wrong.
  [[nodiscard]] ExitCode Fail(const absl::Status& status) const;
};

struct ReduceFlags {
  std::string input;
  bool remote = false;  // Whether `input` is a path under the server's data root.
  std::string tensor_name;
  std::optional<DType> input_dtype;
  std::optional<RawFormat> raw;
  std::optional<std::string> mask;
  std::vector<View> views;
  ReduceSpec spec;
  std::string output;
};

ExitCode RunReduce(const CommonFlags& common, const ReduceFlags& flags);
ExitCode RunHealth(const CommonFlags& common);
ExitCode RunDescribe(const CommonFlags& common);
ExitCode RunLoadTest(const CommonFlags& common, const LoadConfig& config);

}  // namespace tenfold::cli
