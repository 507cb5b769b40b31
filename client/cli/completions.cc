// `tenfold completions`: scripts for shells, made from the commands' own flags.
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

// Where no word fits, "-o default" offers files. A list such as min,max completes its last entry.
constexpr char kBashScript[] = R"(_tenfold() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} words=
  if ((COMP_CWORD == 1)); then
    words='%s --help --version'
  elif [[ $word == -* ]]; then
    case ${COMP_WORDS[1]} in
%s    esac
  else
    case "${COMP_WORDS[1]} $before" in
%s    esac
  fi
  COMPREPLY=($(compgen -P "${word%%"${word##*,}"}" -W "$words" -- "${word##*,}"))
}
complete -o default -F _tenfold tenfold
)";

std::vector<std::string> Spellings(const Flag& flag) { return absl::StrSplit(flag.name, ','); }

std::string BashScript(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  std::string flag_cases;
  std::string value_cases;
  for (const Command& command : commands) {
    names.push_back(command.name);
    std::string flags = "--help";
    for (const Flag& flag : command.flags) {
      if (!flag.is_argument()) flags += " " + absl::StrJoin(Spellings(flag), " ");
      if (flag.choices.empty()) continue;
      absl::StrAppendFormat(&value_cases, "      '%s %s') words='%s' ;;\n", command.name,
                            flag.is_argument() ? command.name : flag.name,
                            absl::StrJoin(flag.choices, " "));
    }
    absl::StrAppendFormat(&flag_cases, "      %s) words='%s' ;;\n", command.name, flags);
  }
  return absl::StrFormat(kBashScript, absl::StrJoin(names, " "), flag_cases, value_cases);
}

std::string FishString(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}) + "'";
}

std::string FishOptions(const Flag& flag) {
  std::string options;
  if (flag.is_argument()) {
    options = " -n 'test (count (commandline -opc)) = 2'";
  } else {
    for (const std::string& name : Spellings(flag)) {
      options += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    options += (flag.is_on != nullptr ? " -d " : " -r -d ") + FishString(flag.help);
  }
  return flag.choices.empty() ? options
                              : options + " -f -a " + FishString(absl::StrJoin(flag.choices, " "));
}

std::string FishScript(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    absl::StrAppendFormat(&script, "complete -c tenfold -n __fish_use_subcommand -f -a %s -d %s\n",
                          command.name, FishString(command.summary));
    for (const Flag& flag : command.flags) {
      if (flag.is_argument() && flag.choices.empty()) continue;
      absl::StrAppendFormat(&script, "complete -c tenfold -n '__fish_seen_subcommand_from %s'%s\n",
                            command.name, FishOptions(flag));
    }
  }
  return script;
}

}  // namespace

Command CompletionsCommand(const std::vector<Command>& commands) {
  Command command{"completions",
                  "Print a script that completes this command in a shell",
                  {"source <(tenfold completions bash)", "source <(tenfold completions zsh)",
                   "tenfold completions fish | source"}};
  const auto shell = std::make_shared<size_t>();
  AddChoice(command, "SHELL", "Which shell", {"bash", "zsh", "fish"}, *shell);
  command.run = [shell, &commands] {
    if (*shell == 1) std::cout << "autoload -Uz bashcompinit && bashcompinit\n";
    std::cout << (*shell == 2 ? FishScript(commands) : BashScript(commands));
    return kSuccess;
  };
  return command;
}

}  // namespace tenfold::cli
