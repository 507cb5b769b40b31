#include "client/cli/load/config.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/cli/literal.h"
#include "client/cli/values.h"

namespace tenfold::cli {

absl::Status Workload::Set(std::string_view key, std::string_view value) {
  if (key == "op") {
    TENFOLD_ASSIGN_OR_RETURN(ops, ParseOps(value));
  } else if (key == "dtype") {
    TENFOLD_ASSIGN_OR_RETURN(dtype, ParseDType(value));
  } else if (key == "shape") {
    TENFOLD_ASSIGN_OR_RETURN(shape, ParseIntegers(value));
  } else if (key == "axis" && value == "all") {
    axes.reset();
  } else if (key == "axis") {
    TENFOLD_ASSIGN_OR_RETURN(axes, ParseIntegers(value));
  } else if (key == "weighted") {
    if (value != "yes" && value != "no") return NotOneOf(value, "yes, no");
    has_weights = value == "yes";
  } else if (key == "groups") {
    TENFOLD_ASSIGN_OR_RETURN(groups, ParseCount(value));
  } else if (key == "input") {
    const auto* name = std::ranges::find(kInputModeNames, value);
    if (name == kInputModeNames.end()) return NotOneOf(value, "auto, unary, stream, stored, file");
    input = static_cast<InputMode>(name - kInputModeNames.begin());
  } else if (key == "batch") {
    TENFOLD_ASSIGN_OR_RETURN(batch, ParseCount(value));
  } else if (key == "timeout") {
    TENFOLD_ASSIGN_OR_RETURN(timeout, ParseDuration(value));
    has_own_timeout = true;
  } else if (key == "weight") {
    if (!absl::SimpleAtoi(std::string(value), &weight) || weight < 1) {
      return NotOneOf(value, "the weights 1, 2, 3 and so on");
    }
  } else {
    return NotOneOf(key, "op, dtype, shape, axis, weighted, groups, input, batch, timeout, weight");
  }
  return absl::OkStatus();
}

absl::Status Workload::SetAll(std::string_view settings) {
  const std::vector<std::string> pairs =
      absl::StrSplit(std::string(settings), ' ', absl::SkipEmpty());
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos)
      return NotOneOf(pair, "the KEY=VALUE settings, such as op=sum");
    TENFOLD_RETURN_IF_ERROR(Set(pair.substr(0, equals), pair.substr(equals + 1)));
  }
  return absl::OkStatus();
}

std::string Workload::ToString() const {
  if (query != nullptr) return query_text;
  const auto append_name = [](std::string* out, Op op) { out->append(NameOf(op)); };
  return absl::StrFormat("op=%s dtype=%s shape=%s axis=%s%s%s input=%s%s timeout=%s weight=%d",
                         absl::StrJoin(ops, ",", append_name), std::string(NameOf(dtype)),
                         absl::StrJoin(shape, ","), axes ? absl::StrJoin(*axes, ",") : "all",
                         has_weights ? " weighted=yes" : "",
                         groups ? absl::StrFormat(" groups=%d", *groups) : "",
                         std::string(kInputModeNames[static_cast<size_t>(input)]),
                         batch ? absl::StrFormat(" batch=%d", *batch) : "",
                         absl::FormatDuration(absl::Seconds(timeout.count())), weight);
}

}  // namespace tenfold::cli
