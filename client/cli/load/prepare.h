// Makes a workload ready to send: its connections, its inputs and their known answer.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/load/config.h"
#include "tenfold/client/client.h"

namespace tenfold::cli {

// One for each reduction of a call, or one error for all.
using Replies = std::vector<absl::StatusOr<Result>>;

struct Connections {
  std::vector<Client> clients;
  std::string server_version;
};

absl::StatusOr<Connections> OpenConnections(const std::string& target, const ClientOptions& options,
                                            int count);

CallOptions CallWithin(Seconds timeout);

// Thread-safe once made.
struct Prepared {
  [[nodiscard]] Replies Send(const Client& client, const CallOptions& call) const;

  // A generated workload has its own, so that its calls do not queue in a socket behind those of a
  // larger one.
  Connections connections;
  std::function<bool(const Result&)> is_right;
  // Of each reduction's input. Without it, a call counts for what the server reads from storage.
  std::optional<int64_t> input_bytes;
  std::vector<Reduction> reductions;
  bool is_batch = false;
  CallOptions options;
};

// Puts tensors where a workload wants them, and removes them when destroyed. Not thread-safe.
class PlacedInputs {
 public:
  explicit PlacedInputs(std::string data_root) : data_root_(std::move(data_root)) {}
  PlacedInputs(const PlacedInputs&) = delete;
  PlacedInputs& operator=(const PlacedInputs&) = delete;
  ~PlacedInputs();

  absl::StatusOr<Source> Place(const Tensor& tensor, const Workload& workload,
                               const Client& client);

 private:
  std::string data_root_;
  std::vector<std::pair<Client, Handle>> stored_;
  std::vector<std::string> files_;
};

absl::StatusOr<Prepared> Prepare(const std::string& target, const ClientOptions& options,
                                 const Workload& workload, int connections, PlacedInputs& placed);

}  // namespace tenfold::cli
