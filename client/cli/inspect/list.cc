// `tenfold ls`.
#include <algorithm>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/inspect/survey.h"
#include "client/cli/inspect/table.h"
#include "client/cli/json.h"
#include "tenfold/core/inspect/names.h"

namespace tenfold::cli {
namespace {

std::string ListedType(const TensorInfo& info) {
  return info.type_name() + (info.stored_dtype.empty() ? "" : " from " + info.stored_dtype);
}

// With numbers in the names in numeric order.
void KeepChosen(FileContents& contents, std::span<const std::string> patterns) {
  std::erase_if(contents.entries, [&](const FileContents::Entry& entry) {
    return !inspect::IsChosen(entry.name, patterns);
  });
  std::ranges::stable_sort(contents.entries, inspect::NameComesFirst, &FileContents::Entry::name);
}

absl::Status PrintContents(SurveyFlags& flags) {
  TENFOLD_ASSIGN_OR_RETURN(const ServerFile file, flags.files.File());
  TENFOLD_ASSIGN_OR_RETURN(const Client client, flags.connection.ConnectToFiles());
  TENFOLD_ASSIGN_OR_RETURN(FileContents contents,
                           client.List(file, flags.connection.call_options()));
  KeepChosen(contents, flags.patterns);
  std::vector<Row> rows = {{"name", "dtype", "shape", "chunks"}};
  for (const auto& [name, info] : contents.entries) {
    const std::string shown = inspect::ShownName(name, file.path);
    rows.push_back(info.ok() ? Row{shown, ListedType(*info), NamedShape(*info),
                                   info->chunks.empty() ? "-" : FormatShape(info->chunks)}
                             : Row{shown, "cannot be read: " + CauseOf(info.status())});
  }
  for (const auto& [name, type] : contents.skipped) {
    rows.push_back(SkippedRow(inspect::ShownName(name, file.path), type));
  }
  std::cout << (flags.json ? ContentsJson(contents) : FormatTable(rows, "<<<<"));
  return absl::OkStatus();
}

}  // namespace

Command ListCommand() {
  Command command{"ls",
                  "List the arrays in a file, a store or a checkpoint",
                  {"tenfold ls cube.zarr", "tenfold ls era5/*.nc --concat time --json",
                   "tenfold ls climate:era5/2020.nc --remote --server 127.0.0.1:50051"}};
  const auto flags = std::make_shared<SurveyFlags>();
  command.Add("PATH", "PATH", "A file, a directory or a URL", Onto(flags->files.paths)).repeats =
      true;
  flags->AddTo(command);
  flags->connection.Attach(command, [flags] {
    const absl::Status status = PrintContents(*flags);
    return status.ok() ? kSuccess : flags->Fail(status, kFailure);
  });
  return command;
}

}  // namespace tenfold::cli
