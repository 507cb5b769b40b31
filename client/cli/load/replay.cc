#include "client/cli/load/replay.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/reduce/flags.h"
#include "client/cli/reduce/operands.h"
#include "client/cli/terminal.h"
#include "tenfold/core/io/words.h"

namespace tenfold::cli {
namespace {

// The parser tells what is wrong with the words itself.
absl::StatusOr<std::shared_ptr<const ReduceFlags>> ParseQuery(const std::string& line,
                                                              CommandParser parse) {
  TENFOLD_ASSIGN_OR_RETURN(std::vector<std::string> words, SplitWords(line));
  for (const char* optional : {"tenfold", "reduce"}) {
    if (!words.empty() && words[0] == optional) words.erase(words.begin());
  }
  if (std::ranges::count(words, "--remote") == 0) words.insert(words.begin(), "--remote");
  words.insert(words.begin(), "reduce");

  auto flags = std::make_shared<ReduceFlags>();
  absl::Status settled = absl::InvalidArgumentError("it is not a query for `tenfold reduce`");
  Command command{.name = "reduce", .run = [&] {
                    settled = flags->Settle();
                    return kSuccess;
                  }};
  flags->AddTo(command);
  parse({&command, 1}, std::move(words));
  TENFOLD_RETURN_IF_ERROR(settled);
  return flags;
}

// Never 0.
size_t DigestOf(const Result& result) {
  std::string parts;
  const auto add = [&](const Tensor& tensor) {
    const std::span<const std::byte> bytes = tensor.bytes();
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    absl::StrAppend(&parts, FormatShape(tensor.shape()), std::hash<std::string_view>()(text));
  };
  const auto add_any = [&](const std::optional<Tensor>& tensor) {
    if (tensor) add(*tensor);
  };
  for (const Output& output : result.outputs) {
    add(output.values);
    add_any(output.indices);
    add_any(output.edges);
  }
  add_any(result.counts);
  add_any(result.missing);
  return std::hash<std::string>()(parts) | 1;
}

}  // namespace

absl::Status ReadReplay(const std::string& path, const Workload& like, CommandParser parse,
                        LoadConfig& config) {
  std::ifstream file(path);
  if (!file) return absl::InvalidArgumentError("cannot read " + path);
  std::map<std::string, size_t> known;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    absl::StripAsciiWhitespace(&line);
    if (line.empty() || line.starts_with('#')) continue;
    const auto [entry, is_new] = known.try_emplace(line, config.workloads.size());
    config.replay_order.push_back(entry->second);
    if (!is_new) continue;
    const auto query = ParseQuery(line, parse);
    if (!query.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ": line ", number, ": ", query.status().message()));
    }
    Workload& workload = config.workloads.emplace_back(like);
    workload.query = *query;
    workload.query_text = Printable(line);
  }
  if (config.workloads.empty()) return absl::InvalidArgumentError(path + " holds no query");
  return absl::OkStatus();
}

absl::StatusOr<Prepared> PrepareQuery(const Workload& workload, const Connections& connections) {
  const ReduceFlags& flags = *workload.query;
  Prepared work{.connections = connections, .options = CallWithin(workload.timeout)};
  absl::StatusOr<Reduction> reduction = NameOperands(flags, nullptr);
  absl::Status status = reduction.status();
  if (status.ok()) {
    OpenSidesForSending(flags, *reduction);
    status = PlaceOperands(connections.clients[0], work.options, flags, *reduction);
  }
  if (!status.ok()) {
    return absl::Status(status.code(), absl::StrCat(workload.query_text, ": ", status.message()));
  }
  work.reductions.push_back(*std::move(reduction));
  work.is_right = [first = std::make_shared<std::atomic<size_t>>()](const Result& result) {
    const size_t digest = DigestOf(result);
    size_t earlier = 0;
    return first->compare_exchange_strong(earlier, digest) || earlier == digest;
  };
  return work;
}

}  // namespace tenfold::cli
