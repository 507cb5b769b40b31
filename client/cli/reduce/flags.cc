#include "client/cli/reduce/flags.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/cli/literal.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

constexpr int64_t kDefaultBins = 10;

absl::Status AddOp(const std::string& name, ReduceFlags& flags) {
  if (const std::optional<Op> op = OpNamed(name)) {
    flags.spec.ops.push_back(*op);
    flags.results.push_back({name, *op});
    return absl::OkStatus();
  }
  const std::optional<double> q = PercentileNamed(name);
  if (!q) return NotOneOf(name, absl::StrJoin(OpNames(), ", ") + ", or p0 to p100");
  if (std::ranges::count(flags.results, name, &NamedResult::name) > 0)
    return absl::InvalidArgumentError(name + " is given twice");
  if (flags.percentiles.empty()) flags.spec.ops.push_back(Op::kQuantile);
  flags.results.push_back({name, Op::kQuantile, std::ssize(flags.percentiles)});
  flags.percentiles.push_back(*q);
  return absl::OkStatus();
}

absl::Status AddAxes(const std::string& text, ReduceFlags& flags) {
  const auto is_name = [](const std::string& axis) {
    return !axis.empty() &&
           (absl::ascii_isalpha(axis[0]) || axis[0] == '_' || (axis[0] & 0x80) != 0);
  };
  const std::vector<std::string> axes = Split(text, ',');
  if (std::ranges::none_of(axes, is_name)) return AppendIntegers(text, Ensure(flags.spec.axes));
  for (const std::string& axis : axes) {
    if (is_name(axis)) {
      flags.axis_names.push_back(axis);
    } else {
      TENFOLD_RETURN_IF_ERROR(AppendIntegers(axis, Ensure(flags.spec.axes)));
    }
  }
  return absl::OkStatus();
}

bool HoldsLabels(const std::string& path) {
  return path.ends_with(".nc") || path.ends_with(".zarr");
}

absl::StatusOr<std::string> OutputPath(const std::string& path) {
  const std::filesystem::path file(path);
  const bool known = path.ends_with(".npy") || path.ends_with(".npz") || HoldsLabels(path) ||
                     !file.has_extension();
  if (file.has_filename() && known) return path;
  return IsNot(path, "a path for a .npy, .npz, .nc or .zarr, the only formats that it writes");
}

// The engine has the upper limit. 0 would pass for the default.
absl::StatusOr<int64_t> ParseBinCount(const std::string& text) {
  const int64_t count = ParseInteger(text).value_or(0);
  if (count > 0) return count;
  return IsNot(text, "a number of bins, or a list of their edges");
}

// Sets a member of an optional part, which is then present.
template <typename Part, typename Member, typename Parse>
Setter IntoPart(std::optional<Part>& part, Member Part::* member, Parse parse) {
  return [&part, member, parse](const std::string& text) {
    return Into(Ensure(part).*member, parse)(text);
  };
}

// An empty value, as from a variable that is not set, must not pass for no operand.
Setter IntoOperand(std::string& operand) {
  return [&operand](const std::string& text) {
    return text.empty() ? IsNot(text, "a file or a literal") : Into(operand)(text);
  };
}

void AddSpecFlags(Command& command, ReduceFlags& flags) {
  ReduceSpec& spec = flags.spec;
  command
      .Add("--axis", "N|NAME", "An axis to reduce; repeat it for several. Default: all",
           [&](const std::string& text) { return AddAxes(text, flags); })
      .repeats = true;
  command.AddSwitch("--keepdims", "Keep reduced axes, with extent 1", spec.keepdims);
  command.Add("--dtype", "DTYPE", "The result's dtype", Into(spec.dtype, ParseDType)).choices =
      DTypeNames();
  command.AddSwitch("--wrap", "Let an integer result that does not fit wrap around", spec.wrap);
  command.Add("--initial", "NUMBER", "A value that min and max consider in every group",
              Into(spec.initial, ParseScalar));
  command.AddSwitch("--last", "Make index ops pick the last extreme", spec.last);
  command.Add("--ddof", "NUMBER", "Make var, std and cov divide by the count less this",
              Into(spec.ddof, ParseReal));
  command.Add("--min-length", "N", "The shortest run that count_runs counts (1)",
              Into(spec.min_length, ParseInteger));
  command.Add("--batch-rank", "N", "Make the first N axes batch axes",
              Into(spec.batch_rank, ParseInteger));
  const auto add_batch_axes = [&](const std::string& text) {
    if (text != "all") return AppendIntegers(text, spec.batch_axes);
    spec.all_batch_axes = true;
    return absl::OkStatus();
  };
  command.Add("--batch-axis", "N|all", "A batch axis to reduce as well; repeatable", add_batch_axes)
      .repeats = true;
}

void AddOperandFlags(Command& command, ReduceFlags& flags) {
  command.group = "Other arrays: a literal, FILE, FILE::NAME, or ::NAME in INPUT";
  command.Add("--weights", "ARRAY", "A weight for each element; or coslat, or cos(AXIS)",
              IntoOperand(flags.weights));
  command.Add("--by", "ARRAY",
              "Integer labels, with a group for each; or groups of dates: time.month, time.yearly",
              IntoOperand(flags.labels));
  command
      .Add("--groups", "N", "How many labels there are (the largest and one)",
           Into(flags.spec.groups, ParseInteger))
      .needs = "--by";
  command.Add("--with", "ARRAY", "The second input of an op on pairs", IntoOperand(flags.second));
}

void AddOrderFlags(Command& command, ReduceFlags& flags) {
  command.group = "Quantiles, histograms and top values";
  ReduceSpec& spec = flags.spec;
  command.Add("--q", "Q[,Q...]", "The quantiles, from 0 to 1",
              IntoPart(spec.quantiles, &Quantiles::q, ParseReals));
  // In the order of QuantileMethod.
  AddChoice(command, "--method", "The rule between elements",
            {"linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf",
             "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf", "hazen",
             "weibull", "median_unbiased", "normal_unbiased"},
            flags.method);
  command.Add("--bins", "N|EDGES", "How many equal bins (10), or their edges: 0,1,10",
              [&](const std::string& text) {
                return text.find(',') == std::string::npos
                           ? IntoPart(spec.bins, &Bins::count, ParseBinCount)(text)
                           : IntoPart(spec.bins, &Bins::edges, ParseReals)(text);
              });
  command.Add("--range", "LOW,HIGH", "What equal bins cover (the finite elements)",
              [&](const std::string& text) {
                TENFOLD_ASSIGN_OR_RETURN(const std::vector<double> ends, ParseReals(text));
                if (ends.size() != 2) return IsNot(text, "LOW,HIGH");
                Ensure(spec.bins).range.emplace(ends[0], ends[1]);
                return absl::OkStatus();
              });
  command.Add("-k,--top", "N", "How many values topk gives",
              IntoPart(spec.top, &Top::k, ParseInteger));
  command.AddSwitch("--smallest", "Make topk give the smallest", flags.smallest).needs = "--top";
}

void AddMissingFlags(Command& command, ReduceFlags& flags) {
  command.group = "Missing data";
  std::optional<MissingSpec>& missing = flags.spec.missing;
  command.AddSwitch("--skip-nan", "NaN is missing", flags.skip_nan);
  const auto add_fill = [&](const std::string& text) {
    return Into(Ensure(missing).fill_values.emplace_back(), ParseScalar)(text);
  };
  command.Add("--fill-value", "NUMBER", "This value is missing; repeatable", add_fill).repeats =
      true;
  command.Add("--valid-min", "NUMBER", "Values below this are missing",
              IntoPart(missing, &MissingSpec::valid_min, ParseScalar));
  command.Add("--valid-max", "NUMBER", "Values above this are missing",
              IntoPart(missing, &MissingSpec::valid_max, ParseScalar));
  command.Add("--mask", "ARRAY", "Bools; true is missing", IntoOperand(flags.mask));
  command.Add("--min-count", "N", "A group with fewer elements left is missing (1)",
              IntoPart(missing, &MissingSpec::min_count, ParseInteger));
}

void AddInputFlags(Command& command, ReduceFlags& flags) {
  command.group = "Input";
  command.Add("--name", "NAME", "Which array, if INPUT holds several", Into(flags.array_name));
  flags.input.AddTo(command);
  const auto add_selector = [&](const std::string& text) {
    return Into(flags.selectors.emplace_back(), ParseSelector)(text);
  };
  command
      .Add("--sel", "AXIS=LABELS",
           "Select by coordinate: lat=35:70, time=2020-07, lon=~10.7 (nearest); repeatable",
           add_selector)
      .repeats = true;
  command.AddSwitch("--by-position",
                    "Pair operands with INPUT whatever their axes' names and coordinates",
                    flags.by_position);
  flags.connection.AddPlaceFlags(command);
  command
      .Add("--input-dtype", "DTYPE", "The dtype of a literal or a raw file",
           Into(flags.input_dtype, ParseDType))
      .choices = DTypeNames();
  command
      .Add("--raw", "SHAPE", "INPUT has no header, and this shape",
           IntoPart(flags.raw, &RawFormat::shape, ParseIntegers))
      .needs = "--input-dtype";
  command
      .Add("--offset", "BYTES", "Where a raw tensor starts",
           IntoPart(flags.raw, &RawFormat::byte_offset, ParseInteger))
      .needs = "--raw";
  command.AddSwitch("--big-endian", "A raw tensor's byte order", flags.big_endian).needs = "--raw";
}

void AddViewFlags(Command& command, std::vector<View>& views) {
  command.group = "Views, applied in the order given";
  const auto add = [&]<typename Kind>(const char* flag, const char* type, const char* help,
                                      const Kind& /*kind*/, auto parse) {
    const auto append = [&views, parse](const std::string& text) {
      const auto value = parse(text);
      if (value.ok()) views.emplace_back(Kind{*value});
      return value.status();
    };
    command.Add(flag, type, help, append).repeats = true;
  };
  add("--slice", "RANGES", "As in Python: 10:20,::2", SliceView(), ParseSlice);
  add("--reshape", "SHAPE", "One extent may be -1", ReshapeView(), ParseIntegers);
  add("--transpose", "AXES", "The new order of the axes", TransposeView(), ParseIntegers);
  add("--broadcast", "SHAPE", "Repeat to this shape", BroadcastView(), ParseIntegers);
}

}  // namespace

void ReduceFlags::AddTo(Command& command) {
  const auto add_ops = [this](const std::string& text) {
    for (const std::string& name : Split(text, ','))
      TENFOLD_RETURN_IF_ERROR(AddOp(absl::AsciiStrToLower(name), *this));
    return absl::OkStatus();
  };
  command
      .Add("OP", "OP[,OP...]", absl::StrJoin(OpNames(), ", ") + ", or a percentile such as p95",
           add_ops)
      .choices = OpNames();
  command
      .Add("INPUT", "PATH|LITERAL",
           "A file, a store, a URL, - for standard input, or '[[1,2],[3,4]]'", Onto(input.paths))
      .repeats = true;
  AddSpecFlags(command, *this);
  command.Add("-o,--output", "OUT",
              "Save the result to OUT.npy, OUT.npz, OUT.nc, OUT.zarr, or - for standard output",
              Into(output, OutputPath));
  command.AddSwitch("--json", "Print the whole result as JSON", json);
  command.AddSwitch("--no-retry", "Fail at once if the server is busy", connection.no_retry);
  AddOperandFlags(command, *this);
  AddOrderFlags(command, *this);
  AddMissingFlags(command, *this);
  AddInputFlags(command, *this);
  AddViewFlags(command, views);
}

bool ReduceFlags::saves_labels() const { return HoldsLabels(output); }

absl::Status ReduceFlags::Settle() {
  const auto asks_for = [&](const char* name) {
    return std::ranges::count(results, name, &NamedResult::name) > 0;
  };
  const auto misuse = [](const char* message) { return absl::InvalidArgumentError(message); };
  if (asks_for("quantile") != spec.quantiles.has_value())
    return misuse("quantile and --q go together; or name a percentile, such as p95");
  if (asks_for("quantile") && !percentiles.empty())
    return misuse("give either quantile or percentiles such as p95");
  if (asks_for("topk") != spec.top.has_value()) return misuse("topk and -k go together");
  if (json && saves_labels()) return misuse("--json does not go with -o OUT.nc or OUT.zarr");
  if (json && output == "-") return misuse("--json and -o - would both write to standard output");

  if (!percentiles.empty()) spec.quantiles = Quantiles{.q = percentiles, .as_list = true};
  if (method != 0 && !spec.quantiles) return misuse("--method is for quantile and percentiles");
  if (spec.quantiles) spec.quantiles->method = static_cast<QuantileMethod>(method);
  if (asks_for("histogram")) {
    Bins& bins = Ensure(spec.bins);
    if (bins.edges.empty() && bins.count == 0) bins.count = kDefaultBins;
  }
  if (spec.top) spec.top->smallest = smallest;
  if (skip_nan) Ensure(spec.missing).nan = true;
  if (raw && input_dtype) {
    raw->dtype = *input_dtype;
    raw->big_endian = big_endian;
  }
  return absl::OkStatus();
}

}  // namespace tenfold::cli
