// What the commands print for --json. Each text ends in a newline.
#pragma once

#include <string>

#include "client/cli/load/tally.h"
#include "tenfold/client/request.h"
#include "tenfold/core/plan/result.h"

namespace tenfold::cli {

std::string ResultJson(const Result& result);
std::string LoadJson(const std::string& target, const LoadConfig& config, const LoadResult& result);
std::string ServerJson(const ServerInfo& server);
// The same fields, one on each line.
std::string ServerText(const ServerInfo& server);

}  // namespace tenfold::cli
