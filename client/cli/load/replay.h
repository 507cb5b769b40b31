// Real queries to replay: a file whose lines are arguments of `tenfold reduce`.
#pragma once

#include <string>

#include "client/cli/command.h"
#include "client/cli/load/config.h"
#include "client/cli/load/prepare.h"

namespace tenfold::cli {

// Adds a workload for each distinct line, and the order of the lines. `like` gives their timeout.
// Precondition: the config has no workloads.
absl::Status ReadReplay(const std::string& path, const Workload& like, CommandParser parse,
                        LoadConfig& config);

// Its first reply stands in for the known answer, and each later one must have the same bits.
absl::StatusOr<Prepared> PrepareQuery(const Workload& workload, const Connections& connections);

}  // namespace tenfold::cli
