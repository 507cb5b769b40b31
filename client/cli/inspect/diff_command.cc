// `tenfold diff`: its flags, its table and its exit code.
#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/inspect/diff.h"
#include "client/cli/inspect/survey.h"
#include "client/cli/inspect/table.h"
#include "client/cli/json.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

struct DiffFlags : SurveyFlags {
  Tolerances tolerances;
};

Row RowOf(const ArrayDiff& diff) {
  Row row = {diff.name, diff.Verdict()};
  if (!diff.error.ok()) {
    row.push_back(CauseOf(diff.error));
  } else if (!diff.a || !diff.b) {
    row.emplace_back();
  } else if (diff.a->shape != diff.b->shape) {
    row.push_back(FormatShape(diff.a->shape) + " in A, " + FormatShape(diff.b->shape) + " in B");
  } else {
    row.push_back(absl::StrCat(diff.differing, " of ", ElementCount(diff.a->shape)));
    if (const auto& figures = diff.figures) {
      // Six digits would show most cosines of interest as 1.
      const std::string cosine = absl::StrFormat("%.9g", figures->cosine.DoubleAt(0));
      row.insert(row.end(), {Brief(figures->largest),
                             figures->largest.DoubleAt(0) == 0 ? "-" : FormatShape(figures->place),
                             Brief(figures->rmse), cosine});
    }
    row.resize(7, "-");
  }
  return row;
}

ExitCode CodeOf(const ArrayDiff& diff) {
  if (!diff.error.ok()) return kTrouble;
  const std::string verdict = diff.Verdict();
  return verdict == "same" || verdict == "close" ? kSuccess : kDifferent;
}

absl::StatusOr<ExitCode> ShowDiff(DiffFlags& flags) {
  DiffSide a{flags.files.FileAt(flags.files.paths[0])};
  DiffSide b{flags.files.FileAt(flags.files.paths[1])};
  TENFOLD_ASSIGN_OR_RETURN(const Client client, flags.connection.ConnectToFiles());
  TENFOLD_ASSIGN_OR_RETURN(a.contents, flags.List(client, a.file));
  TENFOLD_ASSIGN_OR_RETURN(b.contents, flags.List(client, b.file));
  TENFOLD_ASSIGN_OR_RETURN(
      const std::vector<ArrayDiff> diffs,
      CompareArrays(client, flags.connection.call_options(), a, b, flags.tolerances));
  if (diffs.empty() && !flags.patterns.empty())
    return absl::NotFoundError("no array matches --name; `tenfold ls` shows their names");

  std::vector<Row> rows = {{"name", "verdict", "differing", "largest", "at", "rmse", "cosine"}};
  ExitCode code = kSuccess;
  for (const ArrayDiff& diff : diffs) {
    rows.push_back(RowOf(diff));
    code = std::max(code, CodeOf(diff));
  }
  std::cout << (flags.json ? DiffJson(diffs) : FormatTable(rows, "<<>><>>"));
  return code;
}

absl::StatusOr<double> ParseTolerance(const std::string& text) {
  const double tolerance = ParseReal(text).value_or(-1);
  if (tolerance >= 0 && std::isfinite(tolerance)) return tolerance;
  return IsNot(text, "a finite number of 0 or more");
}

}  // namespace

Command DiffCommand() {
  Command command{.name = "diff",
                  .summary = "Compare the arrays of two files, stores or checkpoints",
                  .examples = {"tenfold diff before.safetensors after.safetensors",
                               "tenfold diff run1.nc run2.zarr --name t2m --atol 1e-6 --rtol 1e-5"},
                  .failure = kTrouble};
  const auto flags = std::make_shared<DiffFlags>();
  command.Add("A", "PATH", "A file, a directory or a URL", Onto(flags->files.paths));
  command.Add("B", "PATH", "Another", Onto(flags->files.paths));
  command.Add("--atol", "NUMBER", "Elements agree if |a - b| <= atol + rtol * |b| (0)",
              Into(flags->tolerances.absolute, ParseTolerance));
  command.Add("--rtol", "NUMBER", "The relative part of that (0)",
              Into(flags->tolerances.relative, ParseTolerance));
  flags->AddTo(command);
  flags->connection.Attach(command, [flags] {
    const absl::StatusOr<ExitCode> code = ShowDiff(*flags);
    return code.ok() ? *code : flags->Fail(code.status(), kTrouble);
  });
  return command;
}

}  // namespace tenfold::cli
