// Runs a load test: a thread for each caller, all of them sending the same few buffers.
#pragma once

#include <functional>

#include "client/cli/load/tally.h"
#include "tenfold/client/client.h"

namespace tenfold::cli {

// Hears how the run stands when it starts, and then a few times a second; `elapsed` is negative
// during the warm-up. Returning false cancels the calls in flight and ends the run.
using LoadObserver = std::function<bool(const LoadResult& so_far)>;

// Fails only if the run cannot start: a bad workload, an unreachable server or a refused Put.
absl::StatusOr<LoadResult> RunLoad(const std::string& target, ClientOptions options,
                                   const LoadConfig& config, const LoadObserver& observe);

}  // namespace tenfold::cli
