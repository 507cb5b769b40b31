// The `tenfold` command.
#include <cstdlib>

#include "client/cli/commands.h"

int main(int argc, char** argv) {
  namespace cli = tenfold::cli;
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);  // A failed call's status gives the cause.
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  std::vector<cli::Command> commands = {
      cli::ReduceCommand(), cli::BrowseCommand(),  cli::ListCommand(),
      cli::StatsCommand(),  cli::DiffCommand(),    cli::LoadCommand(arguments, cli::ParseAndRun),
      cli::HealthCommand(), cli::DescribeCommand()};
  commands.push_back(cli::CompletionsCommand(commands));
  return cli::ParseAndRun(commands, arguments);
}
