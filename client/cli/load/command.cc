// `tenfold load`: its flags, and what it does with the result.
#include <algorithm>
#include <atomic>
#include <csignal>
#include <fstream>
#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/json.h"
#include "client/cli/load/replay.h"
#include "client/cli/load/report.h"
#include "client/cli/load/runner.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

struct LoadFlags {
  Connection connection;
  LoadConfig config;
  Workload workload;
  std::vector<std::string> mix;
  bool shapes_workload = false;  // Whether any flag does.
  std::string replay_path;
  bool json = false;
};

std::atomic<bool> interrupted = false;

// The first signal ends the run with a report; a second one ends the process.
void Interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

absl::StatusOr<LoadResult> RunWithProgress(const Connection& connection, const LoadConfig& config) {
  ProgressBar bar(ProgressBar::Elsewhere::kOccasionalLines);
  bool started = false;
  return RunLoad(connection.server(), connection.options(), config, [&](const LoadResult& so_far) {
    // During the set-up there is nothing to report, so a signal ends the process as usual.
    if (!std::exchange(started, true)) {
      std::signal(SIGINT, Interrupt);
      std::signal(SIGTERM, Interrupt);
    }
    bar.Show(so_far.elapsed / config.duration, ProgressText(config, so_far));
    return !interrupted;
  });
}

absl::Status SettleWorkloads(LoadFlags& flags, CommandParser parse) {
  if (flags.connection.timeout) flags.workload.timeout = *flags.connection.timeout;
  if (!flags.replay_path.empty()) {
    if (flags.shapes_workload || flags.workload.has_weights) {
      return absl::InvalidArgumentError("--replay takes the place of the other workload flags");
    }
    return ReadReplay(flags.replay_path, flags.workload, parse, flags.config);
  }
  if (flags.mix.empty()) flags.mix.emplace_back();
  for (const std::string& settings : flags.mix) {
    // They were checked as they were read.
    flags.config.workloads.emplace_back(flags.workload).SetAll(settings).IgnoreError();
  }
  return absl::OkStatus();
}

ExitCode RunLoadTest(LoadFlags& flags, CommandParser parse) {
  if (const absl::Status settled = SettleWorkloads(flags, parse); !settled.ok()) {
    Tell(std::string(settled.message()));
    return kUsageError;
  }
  const Connection& connection = flags.connection;
  const LoadConfig& config = flags.config;
  const bool wants_page = !config.report_path.empty();
  const absl::Status unwritable = absl::InvalidArgumentError("cannot write " + config.report_path);
  // Found out before the run, without losing an earlier report.
  if (wants_page && !std::ofstream(config.report_path, std::ios::app))
    return connection.Fail(unwritable);

  const absl::StatusOr<LoadResult> result = RunWithProgress(connection, config);
  if (!result.ok()) return connection.Fail(result.status());
  std::cout << (flags.json ? LoadJson : TextReport)(connection.server(), config, *result)
            << std::flush;
  if (wants_page && !(std::ofstream(config.report_path)
                      << HtmlReport(connection.server(), config, *result) << std::flush)) {
    return connection.Fail(unwritable);
  }
  const std::vector<std::string> failures = result->Failures(config);
  for (const std::string& failure : failures) Tell(failure);
  return failures.empty() ? kSuccess : kLoadTestFailed;
}

std::string ShellWord(const std::string& word) {
  const bool plain = !word.empty() && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_=+,./:%").find(c) != std::string::npos;
  });
  return plain ? word : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

// Reports are passed around, so a token is left out.
std::string CommandLine(const std::vector<std::string>& arguments) {
  std::string line = "tenfold";
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == "--token") {
      ++i;
    } else if (!arguments[i].starts_with("--token=")) {
      line += " " + ShellWord(arguments[i]);
    }
  }
  return line;
}

absl::StatusOr<double> ParseRate(const std::string& text) {
  const double rate = ParseReal(text).value_or(0);
  if (rate > 0 && rate <= 1e9) return rate;
  return IsNot(text, "a number above 0, up to 1e9");
}

void AddWorkloadFlags(Command& command, LoadFlags& flags) {
  const auto key = [&](const char* name) -> Setter {
    return [&flags, name](const std::string& text) { return flags.workload.Set(name, text); };
  };
  command.group = "Workload";
  command.Add("--op", "OP[,OP...]", "What to compute (sum)", key("op")).choices = OpNames();
  command.Add("--dtype", "DTYPE", "The input's dtype (float32)", key("dtype")).choices =
      DTypeNames();
  command.Add("--shape", "SHAPE", "The input's shape (1024,1024)", key("shape"));
  const auto add_axes = [&](const std::string& text) {
    return AppendIntegers(text, Ensure(flags.workload.axes));
  };
  command.Add("--axis", "N", "An axis to reduce; repeat it for several. Default: all", add_axes)
      .repeats = true;
  command.AddSwitch("--weighted", "Give the elements weights", flags.workload.has_weights);
  command.Add("--groups", "N", "Split each group by this many labels", key("groups"));
  command.Add("--input", "MODE", "auto, unary, stream, stored or file (auto)", key("input"))
      .choices = {kInputModeNames.begin(), kInputModeNames.end()};
  command.Add("--data-root", "DIR", "The server's data root, where --input file writes its files",
              Into(flags.config.data_root));
  command.Add("--batch", "N", "Make each call a batch of this many reductions", key("batch"));
  const auto add_part = [&](const std::string& text) {
    return Workload().SetAll(flags.mix.emplace_back(text));
  };
  command
      .Add("--workload", "SETTINGS", "One part of a mix, such as 'shape=256 weight=9'; repeatable",
           add_part)
      .repeats = true;
  for (Flag& flag : command.flags) {
    if (!flag.set) continue;
    flag.set = [&flags, set = flag.set](const std::string& text) {
      flags.shapes_workload = true;
      return set(text);
    };
  }
  command.Add("--replay", "FILE",
              "Send the real queries in FILE instead: a line of arguments of `tenfold reduce` each",
              Into(flags.replay_path));
}

}  // namespace

Command LoadCommand(const std::vector<std::string>& arguments, CommandParser parse) {
  Command command{"load",
                  "Put a server under load, and check every reply",
                  {"tenfold load --op mean,std --shape 1024,4096 --axis 1 --duration 30s",
                   "tenfold load --shape 256 --rate 2000 --max-p99 5ms --report load.html"}};
  const auto flags = std::make_shared<LoadFlags>();
  LoadConfig& load = flags->config;
  load.command = CommandLine(arguments);
  AddWorkloadFlags(command, *flags);

  command.group = "Load";
  command.Add("--concurrency", "N", "Callers, each with one call at a time (8)",
              Into(load.concurrency, ParseCount));
  command.Add("--rate", "N", "Run an open loop of N calls a second", Into(load.rate, ParseRate));
  command.Add("--duration", "DURATION", "How long to measure (10s)",
              Into(load.duration, ParsePositiveDuration));
  command.Add("--warmup", "DURATION", "How long to run before that (1s)",
              Into(load.warmup, ParseDuration));
  command.Add("--connections", "N", "Connections that the callers share (1)",
              Into(load.connections, ParseCount));
  command.AddSwitch("--fresh-connections", "Connect anew for every call", load.fresh_connections)
      .excludes = "--connections";
  command.AddSwitch("--backoff", "After a refusal, pause as long as the server asks", load.backoff);

  command.group = "Outcome";
  command.AddSwitch("--json", "Print the figures as JSON", flags->json);
  command.Add("--report", "FILE.html", "Write a page with plots", Into(load.report_path));
  command.Add("--max-p99", "DURATION", "Fail if p99 is above this",
              Into(load.max_p99, ParseDuration));
  command.Add("--max-error-rate", "FRACTION", "Fail above this, such as 0.01 or 1%",
              Into(load.max_error_rate, ParseFraction));
  flags->connection.Attach(command, [flags, parse] { return RunLoadTest(*flags, parse); });
  return command;
}

}  // namespace tenfold::cli
