// A command of the CLI as plain data: its flags, its help and what it runs. The parser and the
// shell completions are both made from it.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenfold/core/tensor/status.h"

namespace tenfold::cli {

enum ExitCode : uint8_t {
  kSuccess = 0,
  kFailure = 1,
  kUsageError = 2,
  kLoadTestFailed = 3,
  // As diff(1) has them.
  kDifferent = 1,
  kTrouble = 2,
};

using Setter = std::function<absl::Status(const std::string&)>;

struct Flag {
  std::string name;  // "--axis", "-o,--output", or "INPUT" for an argument.
  std::string type;
  std::string help;
  std::string group;
  Setter set;
  bool* is_on = nullptr;  // In place of `set`, for a flag without a value.
  bool repeats = false;   // Each value is set as it is read, so that their order is kept.
  std::string variable;
  std::string needs;  // Each of these two names an earlier flag.
  std::string excludes;
  std::vector<std::string> choices;  // What a shell offers. Without any, it offers files.
  bool is_optional = false;          // For an argument.

  [[nodiscard]] bool is_argument() const { return !name.starts_with('-'); }
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::function<ExitCode()> run;  // It owns what the flags set.
  ExitCode failure = kFailure;
  std::deque<Flag> flags;
  std::string group = "Options";  // Of the flags that are added next.

  Flag& Add(std::string flag, std::string type, std::string help, Setter set) {
    return flags.emplace_back(
        Flag{std::move(flag), std::move(type), std::move(help), group, std::move(set)});
  }
  Flag& AddSwitch(std::string flag, std::string help, bool& is_on) {
    return flags.emplace_back(Flag{std::move(flag), "", std::move(help), group, nullptr, &is_on});
  }
};

template <typename Target, typename Parse>
Setter Into(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) {
    TENFOLD_ASSIGN_OR_RETURN(target, parse(text));
    return absl::OkStatus();
  };
}

inline Setter Into(std::string& target) {
  return [&target](const std::string& text) {
    target = text;
    return absl::OkStatus();
  };
}

inline Setter Onto(std::vector<std::string>& list) {
  return [&list](const std::string& text) {
    list.push_back(text);
    return absl::OkStatus();
  };
}

template <typename T>
T& Ensure(std::optional<T>& value) {
  return value ? *value : value.emplace();
}

// Reads the arguments, and runs the command that they name.
int ParseAndRun(std::span<const Command> commands, std::vector<std::string> arguments);
// That function is in the program alone, so a command that parses more lines is handed it.
using CommandParser = decltype(&ParseAndRun);

}  // namespace tenfold::cli
