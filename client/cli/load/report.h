// A load test's result, for people to read.
#pragma once

#include <string>

#include "client/cli/load/tally.h"

namespace tenfold::cli {

// "closed loop, 64 callers, 4 connections"
std::string DescribeLoad(const LoadConfig& config);
// The date, and the versions of the tester and the server.
std::string DescribeRun(const LoadResult& result);

std::string ProgressText(const LoadConfig& config, const LoadResult& so_far);
std::string TextReport(const std::string& target, const LoadConfig& config,
                       const LoadResult& result);
// One page with no scripts, which loads nothing else.
std::string HtmlReport(const std::string& target, const LoadConfig& config,
                       const LoadResult& result);

}  // namespace tenfold::cli
