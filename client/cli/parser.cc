// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "client/cli/command.h"
#include "client/cli/literal.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

// CLI11 would take "-inf" for a flag and rewrite "[[11]]", so such arguments get a leading space.
bool NeedsShield(const std::string& argument) {
  return argument.starts_with('[') ||
         (argument.starts_with('-') && argument != "-" && StartsLikeLiteral(argument));
}

std::string Unshielded(const std::string& argument) {
  return argument.starts_with(' ') && NeedsShield(argument.substr(1)) ? argument.substr(1)
                                                                      : argument;
}

CLI::Option* DeclareValue(CLI::App& app, const Flag& flag) {
  const auto set = [&flag](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      const absl::Status status = flag.set(Unshielded(text));
      if (!status.ok()) throw CLI::ValidationError(flag.name, std::string(status.message()));
    }
    return true;
  };
  CLI::Option* option = app.add_option(flag.name, set, flag.help)->type_name(flag.type);
  if (!flag.is_argument()) return option->trigger_on_parse(flag.repeats);
  return flag.repeats ? option->required()->expected(1, -1)->allow_extra_args()
                      : option->required(!flag.is_optional);
}

void Declare(CLI::App& app, const Flag& flag) {
  CLI::Option* option = flag.is_on != nullptr ? app.add_flag(flag.name, *flag.is_on, flag.help)
                                              : DeclareValue(app, flag);
  if (!flag.is_argument() && flag.group != "Options") option->group(flag.group);
  if (!flag.variable.empty()) option->envname(flag.variable);
  if (!flag.needs.empty()) option->needs(app.get_option(flag.needs));
  if (!flag.excludes.empty()) option->excludes(app.get_option(flag.excludes));
}

// CLI11 would fill a footer as prose.
void PrintExamples(std::span<const Command> commands, const Command* chosen) {
  std::cout << "Examples:\n";
  for (const Command& command : chosen != nullptr ? std::span(chosen, 1) : commands) {
    for (const std::string& example : command.examples) {
      std::cout << "  " << example << "\n";
      if (chosen == nullptr) break;
    }
  }
}

}  // namespace

int ParseAndRun(std::span<const Command> commands, std::vector<std::string> arguments) {
  CLI::App app("Exact statistics of arrays, in this process or on a Tenfold server.", "tenfold");
  app.set_version_flag("--version", "tenfold " TENFOLD_VERSION);
  app.require_subcommand(1);
  const Command* chosen = nullptr;
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    // Only the chosen command gets flags: CLI11 2.1 reads the others' variables too.
    parser->preparse_callback([parser, &command, &chosen](size_t) {
      chosen = &command;
      for (const Flag& flag : command.flags) Declare(*parser, flag);
    });
  }

  for (std::string& argument : arguments) {
    if (NeedsShield(argument)) argument.insert(0, 1, ' ');
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp& help) {
    app.exit(help);
    PrintExamples(commands, chosen);
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::vector<std::string> unknown = app.remaining();
    Tell((chosen == nullptr && !unknown.empty() ? Quoted(unknown[0]) + " is not a command"
                                                : std::string(error.what())) +
         " (see --help)");
    return kUsageError;
  }

  const ExitCode code = chosen->run();
  if (std::cout.flush()) return code;
  Tell("cannot write to standard output");
  return chosen->failure;
}

}  // namespace tenfold::cli
