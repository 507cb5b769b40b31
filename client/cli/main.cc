// The `tenfold` command: its flags. This is the only file that includes CLI11.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/cli/literal.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

using Setter = std::function<absl::Status(const std::string&)>;

// CLI11 would take "-inf" for a flag and rewrite "[[11]]", so such arguments get a leading space.
bool NeedsShield(const std::string& argument) {
  return (argument.starts_with('-') || argument.starts_with('[')) && StartsLikeLiteral(argument);
}

std::string Unshielded(const std::string& argument) {
  return argument.starts_with(' ') && NeedsShield(argument.substr(1)) ? argument.substr(1)
                                                                      : argument;
}

// An option whose value goes to `set`.
CLI::Option* Add(CLI::App& app, const std::string& name, const char* type, const char* help,
                 Setter set) {
  const auto callback = [name, set = std::move(set)](const std::string& text) {
    const absl::Status status = set(Unshielded(text));
    if (!status.ok()) throw CLI::ValidationError(name, std::string(status.message()));
  };
  return app.add_option_function<std::string>(name, callback, help)->type_name(type);
}

template <typename Target, typename Parse>
Setter Into(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) {
    TENFOLD_ASSIGN_OR_RETURN(target, parse(text));
    return absl::OkStatus();
  };
}

absl::StatusOr<std::string> Text(const std::string& text) { return text; }

absl::StatusOr<int64_t> Integer(const std::string& text) {
  const absl::StatusOr<Dims> values = ParseIntegers(text);
  if (values.ok() && values->size() == 1) return values->front();
  return IsNot(text, "an integer");
}

absl::StatusOr<int> Count(const std::string& text) {
  const absl::StatusOr<int64_t> value = Integer(text);
  if (value.ok() && *value >= 1 && *value <= 4096) return static_cast<int>(*value);
  return IsNot(text, "an integer from 1 to 4096");
}

absl::StatusOr<double> Rate(const std::string& text) {
  const absl::StatusOr<Scalar> value = ParseScalar(text);
  if (value.ok() && ToDouble(*value) > 0 && ToDouble(*value) <= 1e9) return ToDouble(*value);
  return IsNot(text, "a number above 0, up to 1e9");
}

absl::StatusOr<Seconds> PositiveDuration(const std::string& text) {
  absl::StatusOr<Seconds> duration = ParseDuration(text);
  return duration.ok() && *duration <= Seconds(0) ? IsNot(text, "a duration above 0") : duration;
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF")));
    if (token.empty() || token.starts_with('#')) continue;
    if (std::ranges::all_of(token, absl::ascii_isgraph)) return token;
    return absl::InvalidArgumentError("the token in " + path +
                                      " may hold only printable ASCII, without spaces");
  }
  return absl::InvalidArgumentError("cannot read a token from " + path);
}

absl::StatusOr<std::string> NpyPath(const std::string& path) {
  const std::filesystem::path file(path);
  if (file.has_filename() && (path.ends_with(".npy") || !file.has_extension())) return path;
  return IsNot(path, "a path for a .npy file, the only format that it writes");
}

template <typename T>
T& Ensure(std::optional<T>& value) {
  return value ? *value : value.emplace();
}

absl::Status AppendIntegers(const std::string& text, Dims& list) {
  TENFOLD_ASSIGN_OR_RETURN(const Dims values, ParseIntegers(text));
  list.insert(list.end(), values.begin(), values.end());
  return absl::OkStatus();
}

// What the flags hold before they are put together.
struct Flags {
  CommonFlags common;
  bool tls = false;
  TlsOptions tls_files;
  bool no_retry = false;

  ReduceFlags reduce;
  RawFormat raw;

  LoadConfig load;
  Workload workload;
  std::vector<std::string> mix;
};

void AddConnectionFlags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Connection");
  CommonFlags& common = flags.common;
  Add(app, "--server", "HOST:PORT", "The server, or a list of replicas (127.0.0.1:50051)",
      Into(common.server, Text))
      ->envname("TENFOLD_SERVER");
  Add(app, "--timeout", "DURATION", "The deadline of a call, such as 500ms or 2m",
      Into(common.timeout, PositiveDuration))
      ->envname("TENFOLD_TIMEOUT");
  app.add_flag("--tls", flags.tls, "Use TLS; each of the next four flags implies it")
      ->envname("TENFOLD_CLIENT_TLS");
  Add(app, "--tls-ca", "FILE", "The roots to trust, in place of the system's",
      Into(flags.tls_files.ca_file, Text))
      ->envname("TENFOLD_CLIENT_TLS_CA");
  Add(app, "--tls-cert", "FILE", "This client's certificate, for mutual TLS",
      Into(flags.tls_files.cert_file, Text))
      ->envname("TENFOLD_CLIENT_TLS_CERT");
  Add(app, "--tls-key", "FILE", "That certificate's key", Into(flags.tls_files.key_file, Text))
      ->envname("TENFOLD_CLIENT_TLS_KEY");
  Add(app, "--tls-server-name", "NAME", "The name to verify, if it is not the host",
      Into(flags.tls_files.server_name, Text))
      ->envname("TENFOLD_CLIENT_TLS_SERVER_NAME");
  // These two read their variables later, so that either flag wins over both.
  CLI::Option* file =
      Add(app, "--token-file", "FILE", "Holds a bearer token (TENFOLD_CLIENT_TOKEN_FILE)",
          Into(common.client.token, ReadToken));
  Add(app, "--token", "TOKEN", "The token itself (TENFOLD_TOKEN, which other users cannot see)",
      Into(common.client.token, Text))
      ->excludes(file);
  app.add_flag("--allow-insecure-token", common.client.allow_insecure_token,
               "Send the token without TLS beyond loopback")
      ->envname("TENFOLD_ALLOW_INSECURE_TOKEN");
}

void AddSpecFlags(CLI::App& app, ReduceSpec& spec) {
  Add(app, "--axis", "N", "An axis to reduce; repeat it for several. Default: all",
      [&](const std::string& text) { return AppendIntegers(text, Ensure(spec.axes)); })
      ->trigger_on_parse();
  app.add_flag("--keepdims", spec.keepdims, "Keep reduced axes, with extent 1");
  Add(app, "--dtype", "DTYPE", "The result's dtype", Into(spec.dtype, ParseDType));
  app.add_flag("--wrap", spec.wrap, "Let an integer result that does not fit wrap around");
  Add(app, "--initial", "NUMBER", "A value that min and max consider in every group",
      Into(spec.initial, ParseScalar));
  app.add_flag("--last", spec.last, "Make index ops pick the last extreme");
  Add(app, "--ddof", "N", "Make var and std divide by the count less N", Into(spec.ddof, Integer));
  Add(app, "--batch-rank", "N", "Make the first N axes batch axes", Into(spec.batch_rank, Integer));
  Add(app, "--batch-axis", "N|all", "A batch axis to reduce as well; repeatable",
      [&](const std::string& text) {
        if (text != "all") return AppendIntegers(text, spec.batch_axes);
        spec.all_batch_axes = true;
        return absl::OkStatus();
      })
      ->trigger_on_parse();
}

void AddMissingFlags(CLI::App& app, ReduceFlags& reduce) {
  app.option_defaults()->group("Missing data");
  std::optional<MissingSpec>& missing = reduce.spec.missing;
  const auto member = [&](auto field, auto parse) -> Setter {
    return [&missing, field, parse](const std::string& text) {
      return Into(Ensure(missing).*field, parse)(text);
    };
  };
  app.add_flag_callback("--skip-nan", [&] { Ensure(missing).nan = true; }, "NaN is missing");
  Add(app, "--fill-value", "NUMBER", "This value is missing; repeatable",
      [&](const std::string& text) {
        return Into(Ensure(missing).fill_values.emplace_back(), ParseScalar)(text);
      })
      ->trigger_on_parse();
  Add(app, "--valid-min", "NUMBER", "Values below this are missing",
      member(&MissingSpec::valid_min, ParseScalar));
  Add(app, "--valid-max", "NUMBER", "Values above this are missing",
      member(&MissingSpec::valid_max, ParseScalar));
  Add(app, "--mask", "MASK", "A bool file or literal; true is missing", Into(reduce.mask, Text));
  Add(app, "--min-count", "N", "A group with fewer elements left is missing (1)",
      member(&MissingSpec::min_count, Integer));
}

void AddInputFlags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Input");
  ReduceFlags& reduce = flags.reduce;
  app.add_flag("--remote", reduce.remote, "INPUT is a path under the server's data root");
  Add(app, "--name", "NAME", "Which tensor of a .safetensors file", Into(reduce.tensor_name, Text));
  CLI::Option* dtype = Add(app, "--input-dtype", "DTYPE", "The dtype of a literal or a raw file",
                           Into(reduce.input_dtype, ParseDType));
  CLI::Option* raw = Add(app, "--raw", "SHAPE", "INPUT has no header, and this shape",
                         Into(flags.raw.shape, ParseIntegers))
                         ->needs(dtype);
  Add(app, "--offset", "BYTES", "Where a raw tensor starts", Into(flags.raw.byte_offset, Integer))
      ->needs(raw);
  app.add_flag("--big-endian", flags.raw.big_endian, "A raw tensor's byte order")->needs(raw);

  app.option_defaults()->group("Views, applied in the order given");
  const auto view = [&]<typename Kind>(const Kind& /*kind*/, auto parse) -> Setter {
    return [&reduce, parse](const std::string& text) {
      const auto value = parse(text);
      if (value.ok()) reduce.views.emplace_back(Kind{*value});
      return value.status();
    };
  };
  Add(app, "--slice", "RANGES", "As in Python: 10:20,::2", view(SliceView(), ParseSlice))
      ->trigger_on_parse();
  Add(app, "--reshape", "SHAPE", "One extent may be -1", view(ReshapeView(), ParseIntegers))
      ->trigger_on_parse();
  Add(app, "--transpose", "AXES", "The new order of the axes", view(TransposeView(), ParseIntegers))
      ->trigger_on_parse();
  Add(app, "--broadcast", "SHAPE", "Repeat to this shape", view(BroadcastView(), ParseIntegers))
      ->trigger_on_parse();
}

void AddReduceFlags(CLI::App& app, Flags& flags) {
  ReduceFlags& reduce = flags.reduce;
  Add(app, "OP", "OP[,OP...]", "Such as sum, or min,max,std", Into(reduce.spec.ops, ParseOps))
      ->required();
  Add(app, "INPUT", "FILE|LITERAL", "A .npy or .safetensors file, or '[[1,2],[3,4]]'",
      Into(reduce.input, Text))
      ->required();
  AddSpecFlags(app, reduce.spec);
  Add(app, "-o,--output", "OUT.npy", "Save the result; several go to OUT.NAME.npy",
      Into(reduce.output, NpyPath));
  app.add_flag("--json", flags.common.json, "Print the whole result as JSON");
  app.add_flag("--no-retry", flags.no_retry, "Fail at once if the server is busy");
  AddMissingFlags(app, reduce);
  AddInputFlags(app, flags);
}

void AddLoadFlags(CLI::App& app, Flags& flags) {
  const auto key = [&](const char* name) -> Setter {
    return [&flags, name](const std::string& text) { return flags.workload.Set(name, text); };
  };
  app.option_defaults()->group("Workload");
  Add(app, "--op", "OP[,OP...]", "What to compute (sum)", key("op"));
  Add(app, "--dtype", "DTYPE", "The input's dtype (float32)", key("dtype"));
  Add(app, "--shape", "SHAPE", "The input's shape (1024,1024)", key("shape"));
  Add(app, "--axis", "N", "An axis to reduce; repeat it for several. Default: all",
      [&](const std::string& text) { return AppendIntegers(text, Ensure(flags.workload.axes)); })
      ->trigger_on_parse();
  Add(app, "--input", "MODE", "auto, unary, stream or stored (auto)", key("input"));
  Add(app, "--workload", "SETTINGS", "One part of a mix, such as 'shape=256 weight=9'; repeatable",
      [&](const std::string& text) { return Workload().SetAll(flags.mix.emplace_back(text)); })
      ->trigger_on_parse();

  app.option_defaults()->group("Load");
  LoadConfig& load = flags.load;
  Add(app, "--concurrency", "N", "Callers, each with one call at a time (8)",
      Into(load.concurrency, Count));
  Add(app, "--rate", "N", "Run an open loop of N calls a second", Into(load.rate, Rate));
  Add(app, "--duration", "DURATION", "How long to measure (10s)",
      Into(load.duration, PositiveDuration));
  Add(app, "--warmup", "DURATION", "How long to run before that (1s)",
      Into(load.warmup, ParseDuration));
  CLI::Option* connections =
      Add(app, "--connections", "N", "Connections that the callers share (1)",
          Into(load.connections, Count));
  app.add_flag("--fresh-connections", load.fresh_connections, "Connect anew for every call")
      ->excludes(connections);
  app.add_flag("--backoff", load.backoff, "After a refusal, pause as long as the server asks");

  app.option_defaults()->group("Outcome");
  app.add_flag("--json", flags.common.json, "Print the figures as JSON");
  Add(app, "--report", "FILE.html", "Write a page with plots", Into(load.report_path, Text));
  Add(app, "--max-p99", "DURATION", "Fail if p99 is above this", Into(load.max_p99, ParseDuration));
  Add(app, "--max-error-rate", "FRACTION", "Fail above this, such as 0.01 or 1%",
      Into(load.max_error_rate, ParseFraction));
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

absl::Status SettleConnection(Flags& flags) {
  ClientOptions& client = flags.common.client;
  const TlsOptions& tls = flags.tls_files;
  if (flags.tls || !(tls.ca_file + tls.cert_file + tls.key_file + tls.server_name).empty())
    client.tls = tls;
  client.retry = !flags.no_retry;
  if (client.token.empty()) client.token = Variable("TENFOLD_TOKEN");
  const std::string file = Variable("TENFOLD_CLIENT_TOKEN_FILE");
  return client.token.empty() && !file.empty() ? Into(client.token, ReadToken)(file)
                                               : absl::OkStatus();
}

LoadConfig SettledLoad(Flags& flags) {
  if (flags.common.timeout) flags.workload.timeout = *flags.common.timeout;
  if (flags.mix.empty()) flags.mix.emplace_back();
  for (const std::string& settings : flags.mix) {
    // They were checked as they were read.
    flags.load.workloads.emplace_back(flags.workload).SetAll(settings).IgnoreError();
  }
  return flags.load;
}

int Main(std::vector<std::string> arguments) {
  Flags flags;
  CLI::App app("Reduces tensors on a Tenfold server.", "tenfold");
  app.set_version_flag("--version", "tenfold " TENFOLD_VERSION);
  app.require_subcommand(1);
  CLI::App* reduce = app.add_subcommand("reduce", "Reduce a file or a literal");
  CLI::App* load = app.add_subcommand("load", "Put a server under load, and check every reply");
  CLI::App* health = app.add_subcommand("health", "Exit with 0 if the server is serving");
  CLI::App* describe = app.add_subcommand("describe", "Show the server's version and limits");
  AddReduceFlags(*reduce, flags);
  AddLoadFlags(*load, flags);
  describe->add_flag("--json", flags.common.json, "Print them as JSON");
  // Only the chosen command gets these: CLI11 2.1 reads the others' variables too, over its flags.
  for (CLI::App* command : {reduce, load, health, describe}) {
    command->preparse_callback([command, &flags](size_t) { AddConnectionFlags(*command, flags); });
  }

  for (std::string& argument : arguments) {
    if (NeedsShield(argument)) argument.insert(0, 1, ' ');
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    Tell(std::string(error.what()) + " (see --help)");
    return kUsageError;
  }

  if (const absl::Status status = SettleConnection(flags); !status.ok()) {
    Tell("TENFOLD_CLIENT_TOKEN_FILE: " + std::string(status.message()));
    return kUsageError;
  }
  if (reduce->parsed()) {
    if (reduce->count("--raw") > 0)
      (flags.reduce.raw = flags.raw)->dtype = *flags.reduce.input_dtype;
    return RunReduce(flags.common, flags.reduce);
  }
  if (load->parsed()) return RunLoadTest(flags.common, SettledLoad(flags));
  if (!flags.common.timeout) flags.common.timeout = Seconds(5);
  return health->parsed() ? RunHealth(flags.common) : RunDescribe(flags.common);
}

}  // namespace
}  // namespace tenfold::cli

int main(int argc, char** argv) {
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);  // A failed call's status gives the cause.
  const int code = tenfold::cli::Main({argv + 1, argv + argc});
  if (std::cout.flush()) return code;
  tenfold::cli::Tell("cannot write to standard output");
  return tenfold::cli::kFailure;
}
