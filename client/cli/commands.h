// The CLI's commands.
#pragma once

#include "client/cli/command.h"

namespace tenfold::cli {

Command ReduceCommand();
Command BrowseCommand();
Command ListCommand();
Command StatsCommand();
Command DiffCommand();
// The report quotes `arguments`.
Command LoadCommand(const std::vector<std::string>& arguments, CommandParser parse);
Command HealthCommand();
Command DescribeCommand();
// `commands` outlives the result, and may come to hold it.
Command CompletionsCommand(const std::vector<Command>& commands);

}  // namespace tenfold::cli
