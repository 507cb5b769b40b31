#include "client/cli/inspect/survey.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/cli/table_hint.h"
#include "client/cli/values.h"

namespace tenfold::cli {

void SurveyFlags::AddTo(Command& command) {
  command
      .Add("--name", "PATTERN", "Only the arrays that match, such as '*.weight'; repeatable",
           Onto(patterns))
      .repeats = true;
  command.AddSwitch("--json", "Print JSON, with every figure in full", json);
  command.group = "Input";
  files.AddTo(command);
  connection.AddPlaceFlags(command);
}

CallOptions SurveyFlags::OptionsShowing(Progress& progress) const {
  CallOptions options = connection.call_options();
  if (!Progress::IsShown()) return options;
  options.work_progress = [&progress](double done, double elements) {
    if (elements > 0) progress.ReportShare(done / elements);
  };
  return options;
}

ExitCode SurveyFlags::Fail(const absl::Status& status, ExitCode code) const {
  if (absl::IsNotFound(status) && FieldOf(status) == "patterns") {
    return connection.Fail(
        absl::NotFoundError("no array matches --name; `tenfold ls` shows their names"));
  }
  const auto explains = [](const std::string& path) { return ExplainTableFile(path); };
  return std::ranges::any_of(files.paths, explains) ? code : connection.Fail(status);
}

void ReportFlags::AddOrderTo(Command& command, std::span<const std::string_view> sort_keys) {
  const auto chosen = std::make_shared<size_t>();
  Flag& flag = AddChoice(command, "--sort", "The order of the rows, with the largest figure first",
                         {sort_keys.begin(), sort_keys.end()}, *chosen);
  flag.set = [this, chosen, check = flag.set](const std::string& key) { return check(sort = key); };
  command.AddSwitch("--reverse", "The opposite order", reverse);
  command.AddSwitch("--summary", "Print only the summary", only_summary);
}

Row SkippedRow(const std::string& name, const std::string& type) {
  return {name, "skipped: " + Quoted(type)};
}

std::string Counted(int64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace tenfold::cli
