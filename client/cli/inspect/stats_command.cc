// `tenfold stats`: its flags and its exit code.
#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/inspect/report_text.h"
#include "client/cli/inspect/stats_page.h"
#include "client/cli/inspect/survey.h"
#include "client/cli/json.h"
#include "client/cli/values.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/io/shown_path.h"

namespace tenfold::cli {
namespace {

constexpr int kTerminalBins = 12;
constexpr int kPageBins = 40;

enum FailOn : uint8_t { kOnlyDamage, kOnNonfinite, kOnOutlier };

struct StatsFlags : ReportFlags {
  std::optional<int> bins;
  size_t fail_on = kOnlyDamage;
  std::string page_path;
};

absl::StatusOr<StatsReport> AskForStats(StatsFlags& flags, const ServerFile& file) {
  TENFOLD_ASSIGN_OR_RETURN(const Client client, flags.connection.ConnectToFiles());
  const int usual_bins = !flags.page_path.empty() ? kPageBins
                         : flags.only_summary     ? 0
                                                  : kTerminalBins;
  // A program that reads the JSON finds each row in the same place from run to run.
  const StatsOptions options{.patterns = flags.patterns,
                             .bins = flags.bins.value_or(usual_bins),
                             .sort = flags.sort.empty() && flags.json ? "name" : flags.sort,
                             .reverse = flags.reverse};
  Progress progress;
  return client.Summarize(file, options, flags.OptionsShowing(progress));
}

// An array that is not numeric is no failure, unless all are refused.
absl::Status CheckFindings(const StatsReport& report, size_t fail_on) {
  if (report.arrays.empty()) return absl::OkStatus();
  const StatsSummary& all = report.summary;
  const ArrayStats& first = *std::ranges::min_element(report.arrays, {}, &ArrayStats::rank);
  if (!first.was_read()) return absl::DataLossError(Quoted(first.name) + ": " + first.error);
  if (fail_on >= kOnNonfinite && all.nonfinite > 0) {
    return absl::OutOfRangeError(Quoted(first.name) + " holds NaN or infinity");
  }
  if (fail_on >= kOnOutlier && all.outliers > 0) {
    return absl::OutOfRangeError(Quoted(first.name) + " holds an outlier");
  }
  return absl::OkStatus();
}

absl::Status ShowStats(StatsFlags& flags) {
  const bool wants_page = !flags.page_path.empty();
  if (wants_page) TENFOLD_RETURN_IF_ERROR(CheckNotAnInput(flags.page_path, flags.files.paths));
  TENFOLD_ASSIGN_OR_RETURN(const ServerFile file, flags.files.File());
  TENFOLD_ASSIGN_OR_RETURN(const StatsReport report, AskForStats(flags, file));
  if (flags.only_summary) {
    std::cout << (flags.json ? SummaryJson(report.summary) : SummaryText(report));
  } else if (flags.json) {
    std::cout << StatsJson(report.arrays);
  } else if (!wants_page) {
    std::cout << TableText(report) << "\n" << SummaryText(report);
  }
  if (wants_page && !(std::ofstream(flags.page_path)
                      << StatsPage(PathAsShown(file.path), report) << std::flush)) {
    return FileError(errno, "cannot write " + flags.page_path);
  }
  return CheckFindings(report, flags.fail_on);
}

absl::StatusOr<int> ParseStatsBins(const std::string& text) {
  const int64_t count = ParseInteger(text).value_or(-1);
  if (count >= 0 && count <= kMaxStatsBins) return static_cast<int>(count);
  return IsNot(text, "an integer from 0 to " + std::to_string(kMaxStatsBins));
}

}  // namespace

Command StatsCommand() {
  Command command{"stats",
                  "Summarize each array in a file, a store or a checkpoint, the suspects first",
                  {"tenfold stats model.safetensors --fail-on nonfinite",
                   "tenfold stats llama/ --name '*.weight' --sort std",
                   "tenfold stats cube.zarr --html cube.html"}};
  const auto flags = std::make_shared<StatsFlags>();
  command.Add("PATH", "PATH", "A file, a directory or a URL", Onto(flags->files.paths)).repeats =
      true;
  flags->AddOrderTo(command, kStatsSortKeys);
  AddChoice(command, "--fail-on", "Exit with 1 on this finding, or a worse one",
            {"damaged", "nonfinite", "outlier"}, flags->fail_on);
  command.Add("--bins", "N", "The histogram's bins (12, or 40 on a page); 0 saves a second read",
              Into(flags->bins, ParseStatsBins));
  command.Add("--html", "FILE.html", "Write a page with plots in place of the table",
              Into(flags->page_path));
  flags->AddTo(command);
  flags->connection.Attach(command, [flags] {
    const absl::Status status = ShowStats(*flags);
    return status.ok() ? kSuccess : flags->Fail(status, kFailure);
  });
  return command;
}

}  // namespace tenfold::cli
