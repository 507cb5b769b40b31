// `tenfold diff`: its flags and its exit code.
#include <cmath>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/inspect/report_text.h"
#include "client/cli/inspect/survey.h"
#include "client/cli/json.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

struct DiffFlags : ReportFlags {
  Tolerances tolerances;
  std::vector<Rename> renames;
};

absl::StatusOr<DiffReport> AskForDiff(DiffFlags& flags) {
  TENFOLD_ASSIGN_OR_RETURN(const Client client, flags.connection.ConnectToFiles());
  Progress progress;
  return client.Compare(
      flags.files.FileAt(flags.files.paths[0]), flags.files.FileAt(flags.files.paths[1]),
      {flags.patterns, flags.renames, flags.tolerances, flags.sort, flags.reverse},
      flags.OptionsShowing(progress));
}

absl::StatusOr<ExitCode> ShowDiff(DiffFlags& flags) {
  TENFOLD_ASSIGN_OR_RETURN(const DiffReport report, AskForDiff(flags));
  const DiffSummary& all = report.summary;
  if (flags.json) {
    std::cout << (flags.only_summary ? SummaryJson(all) : DiffJson(report.arrays));
  } else {
    std::cout << (flags.only_summary ? "" : TableText(report) + "\n") << SummaryText(report);
  }
  if (all.errors > 0) return kTrouble;
  return all.same + all.close == all.arrays ? kSuccess : kDifferent;
}

absl::StatusOr<double> ParseTolerance(const std::string& text) {
  const double tolerance = ParseReal(text).value_or(-1);
  if (tolerance >= 0 && std::isfinite(tolerance)) return tolerance;
  return IsNot(text, "a finite number of 0 or more");
}

void AddRenameFlags(Command& command, std::vector<Rename>& renames) {
  const auto strip = [&renames](const std::string& prefix) {
    if (prefix.empty() || prefix.find('*') != std::string::npos) {
      return IsNot(prefix, "a prefix without *; --rename takes patterns");
    }
    renames.push_back({prefix + "*", "*"});
    return absl::OkStatus();
  };
  const auto rename = [&renames](const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) return IsNot(text, "OLD=NEW, such as 'net.*=model.*'");
    renames.push_back({text.substr(0, equals), text.substr(equals + 1)});
    return absl::OkStatus();
  };
  command.Add("--strip", "PREFIX", "Take it off the names that have it; repeatable", strip)
      .repeats = true;
  command
      .Add("--rename", "OLD=NEW", "Change the names that match; * is any text; repeatable", rename)
      .repeats = true;
}

}  // namespace

Command DiffCommand() {
  Command command{.name = "diff",
                  .summary = "Compare the arrays of two files, stores or checkpoints",
                  .examples = {"tenfold diff before.safetensors after.pt --strip module.",
                               "tenfold diff model-Q4_K.gguf llama/ --sort relative",
                               "tenfold diff run1.nc run2.zarr --name t2m --atol 1e-6 --rtol 1e-5"},
                  .failure = kTrouble};
  const auto flags = std::make_shared<DiffFlags>();
  command.Add("A", "PATH", "A file, a directory or a URL", Onto(flags->files.paths));
  command.Add("B", "PATH", "Another, which errors are relative to", Onto(flags->files.paths));
  command.Add("--atol", "NUMBER", "Elements agree if |a - b| <= atol + rtol * |b| (0)",
              Into(flags->tolerances.absolute, ParseTolerance));
  command.Add("--rtol", "NUMBER", "The relative part of that (0)",
              Into(flags->tolerances.relative, ParseTolerance));
  AddRenameFlags(command, flags->renames);
  flags->AddOrderTo(command, kDiffSortKeys);
  flags->AddTo(command);
  flags->connection.Attach(command, [flags] {
    const absl::StatusOr<ExitCode> code = ShowDiff(*flags);
    return code.ok() ? *code : flags->Fail(code.status(), kTrouble);
  });
  return command;
}

}  // namespace tenfold::cli
