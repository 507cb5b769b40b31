// What the commands print for --json. Each text ends in a newline.
#pragma once

#include <string>

#include "client/cli/load/tally.h"
#include "client/cli/reduce/outputs.h"
#include "tenfold/core/plan/inspection.h"

namespace tenfold::cli {

std::string ResultJson(const Result& result, std::span<const NamedOutput> outputs,
                       const std::optional<TensorInfo>& axes);
std::string ContentsJson(const FileContents& contents);
std::string StatsJson(std::span<const ArrayStats> arrays);
std::string DiffJson(std::span<const ArrayDiff> diffs);
std::string SummaryJson(const StatsSummary& summary);
std::string SummaryJson(const DiffSummary& summary);
std::string LoadJson(const std::string& target, const LoadConfig& config, const LoadResult& result);
std::string ServerJson(const ServerInfo& server);
// The same fields, one on each line.
std::string ServerText(const ServerInfo& server);

}  // namespace tenfold::cli
