// `tenfold reduce`: chooses where the reduction runs, runs it and gives its result.
#include <algorithm>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/progress.h"
#include "client/cli/reduce/labelled.h"
#include "client/cli/reduce/operands.h"
#include "client/cli/reduce/outputs.h"
#include "client/cli/table_hint.h"

namespace tenfold::cli {
namespace {

struct Answer {
  std::optional<Result> result;    // Nothing if it has been saved already.
  std::optional<TensorInfo> axes;  // If it was asked for by coordinate, and is to be shown.
};

absl::StatusOr<Answer> AnswerOf(const ReduceFlags& flags, const Client& client,
                                const Reduction& reduction, CallOptions options) {
  Answer answer;
  const bool is_by_coordinate = !flags.selectors.empty() || !reduction.group_by.empty();
  const CallOptions plain = options;
  Progress progress;
  options.progress = [&](double done, double total) { progress.Report(done, total); };
  options.work_progress = [&](double done, double total) { progress.ReportShare(done / total); };
  if (!Progress::IsShown()) options.work_progress = nullptr;
  if (flags.saves_labels()) {
    TENFOLD_RETURN_IF_ERROR(SaveLabelled(flags, client, reduction, options));
    return answer;
  }
  TENFOLD_ASSIGN_OR_RETURN(answer.result, client.Reduce(reduction, options));
  if (is_by_coordinate && (flags.json || flags.output.empty()) &&
      !answer.result->outputs[0].values.shape().empty()) {
    TENFOLD_ASSIGN_OR_RETURN(answer.axes, AxesOfGroups(client, reduction, plain));
  }
  return answer;
}

absl::StatusOr<Answer> Compute(ReduceFlags& flags, const SharedBytes& piped) {
  Connection& connection = flags.connection;
  TENFOLD_ASSIGN_OR_RETURN(Reduction reduction, NameOperands(flags, piped));
  if (connection.remote()) OpenSidesForSending(flags, reduction);
  const bool on_server =
      connection.remote() ||
      (connection.names_server() && !flags.saves_labels() && OpenForSending(reduction));
  TENFOLD_ASSIGN_OR_RETURN(const Client client,
                           on_server ? connection.ConnectToServer() : connection.ConnectToFiles());
  const CallOptions options = connection.call_options();
  TENFOLD_RETURN_IF_ERROR(PlaceOperands(client, options, flags, reduction));
  absl::StatusOr<Answer> result = AnswerOf(flags, client, reduction, options);
  if (result.ok() && !on_server && connection.names_server()) {
    Tell(
        "this ran here, as only .npy, safetensors and raw files are sent to a server; "
        "--remote reads the server's own files");
  }
  return result;
}

bool ExplainsInput(const ReduceFlags& flags, const SharedBytes& piped) {
  const std::string& path = flags.input.paths[0];
  if (flags.raw) return false;
  if (!piped) return ExplainTableFile(path, flags.spec.ops);
  std::string start(std::min<int64_t>(piped->size(), 64 << 10), '\0');
  return piped->CopyTo(0, std::as_writable_bytes(std::span(start))).ok() &&
         ExplainTable(path, start, flags.spec.ops);
}

absl::Status Deliver(const ReduceFlags& flags, const Answer& answer) {
  if (!answer.result) return absl::OkStatus();
  const Result& result = *answer.result;
  TENFOLD_ASSIGN_OR_RETURN(const auto outputs, NameOutputs(result, flags.results));
  if (!flags.output.empty())
    TENFOLD_RETURN_IF_ERROR(Save(result, outputs, flags.output, InputPaths(flags)));
  if (flags.json) {
    std::cout << ResultJson(result, outputs, answer.axes);
  } else if (flags.output.empty()) {
    if (answer.axes) std::cout << CoordinatesText(*answer.axes);
    Print(outputs);
  }
  return absl::OkStatus();
}

// Selecting and saving make a graph, whose nodes the user never wrote.
absl::Status WithoutNodes(const absl::Status& error) {
  const std::string field = FieldOf(error).value_or("");
  const size_t node = field.rfind("nodes[");
  const size_t kind = field.find("].", node);
  if (kind == std::string::npos) return error;
  const std::string inside = field.substr(kind + 2);
  return FieldError(error.code(),
                    inside.starts_with("select") ? "--sel" : inside.substr(inside.find('.') + 1),
                    CauseOf(error));
}

ExitCode RunReduce(ReduceFlags& flags) {
  if (const absl::Status settled = flags.Settle(); !settled.ok()) {
    Tell(std::string(settled.message()) + " (see --help)");
    return kUsageError;
  }
  const Connection& connection = flags.connection;
  const absl::StatusOr<SharedBytes> piped =
      flags.input.paths[0] == "-" ? SpoolStandardInput() : SharedBytes();
  if (!piped.ok()) return connection.Fail(piped.status());
  const absl::StatusOr<Answer> result = Compute(flags, *piped);
  if (!result.ok())
    return ExplainsInput(flags, *piped) ? kFailure : connection.Fail(WithoutNodes(result.status()));
  const absl::Status delivered = Deliver(flags, *result);
  return delivered.ok() ? kSuccess : connection.Fail(delivered);
}

}  // namespace

Command ReduceCommand() {
  Command command{
      "reduce",
      "Reduce an array in a file, on standard input or in a literal",
      {"tenfold reduce mean,std,p95 x.npy --axis 0", "tenfold reduce sum '[1e100, 1, -1e100]'",
       "tenfold reduce mean era5/*.nc --name t2m --concat time --axis time -o mean.npy",
       "tenfold reduce mean cube.nc --sel time=1991:2020 --axis time --by time.month -o clim.nc",
       "tenfold reduce mean cube.nc --name t2m --axis lat,lon --weights ::area",
       "tenfold reduce min,max x.npy --axis 0 --by month.npy -o by_month.npz",
       "tenfold reduce corr a.npy --with b.npy", "gunzip -c x.npy.gz | tenfold reduce median -",
       "tenfold reduce max run7/acts.npy --remote --server 127.0.0.1:50051"}};
  const auto flags = std::make_shared<ReduceFlags>();
  flags->AddTo(command);
  flags->connection.Attach(command, [flags] { return RunReduce(*flags); });
  return command;
}

}  // namespace tenfold::cli
