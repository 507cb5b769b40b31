#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace tenfold::server {
namespace {

int64_t SizeOfFlag(const std::string& flag, const std::string& text) {
  if (const std::optional<int64_t> size = ParseSize(text)) return *size;
  throw CLI::ValidationError(flag, Quoted(text) + " is not a size, such as 64MiB or 1.5GiB");
}

// "30s", "1h30m", "250ms" or a plain number of seconds. gRPC takes milliseconds as an int.
Duration ParseTime(const std::string& flag, const std::string& text) {
  absl::Duration time;
  if ((!absl::ParseDuration(text, &time) && !absl::ParseDuration(text + "s", &time)) ||
      time < absl::Milliseconds(1) || time > absl::Hours(576)) {
    throw CLI::ValidationError(
        flag, Quoted(text) + " is not a time from 1ms to 576h, such as 30s or 10m");
  }
  return absl::ToChronoMilliseconds(time);
}

// Declares flags, each with its variable.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void Group(const char* name) { app_.option_defaults()->group(name); }

  void Text(const std::string& flag, std::string& value, const char* type, const char* help) {
    Add(flag, type, value, help, [&value](const std::string& text) { value = text; });
  }

  void Size(const std::string& flag, int64_t& value, const char* help) {
    Add(flag, "SIZE", Shown(value), help,
        [&value, flag](const std::string& text) { value = SizeOfFlag(flag, text); });
  }

  template <typename Integer>
  void Count(const std::string& flag, Integer& value, int64_t most, const char* help) {
    Add(flag, "N", Shown(value), help, [&value, flag, most](const std::string& text) {
      if (absl::SimpleAtoi(text, &value) && value >= 0 && value <= most) return;
      throw CLI::ValidationError(
          flag, Quoted(text) + " is not a number from 0 to " + std::to_string(most));
    });
  }

  void Time(const std::string& flag, Duration& value, const char* help) {
    Add(flag, "TIME", absl::FormatDuration(absl::FromChrono(value)), help,
        [&value, flag](const std::string& text) { value = ParseTime(flag, text); });
  }

  void List(const std::string& flag, std::vector<std::string>& values, const char* type,
            const char* help) {
    app_.add_option(flag, values, help)->type_name(type)->delimiter(',')->envname(VariableOf(flag));
  }

  void Switch(const std::string& flag, bool& value, const char* help) {
    app_.add_flag(flag, value, help)->envname(VariableOf(flag));
  }

 private:
  static std::string Shown(int64_t value) {
    return value == kAutomatic ? "" : std::to_string(value);
  }

  static std::string VariableOf(const std::string& flag) {
    return "TENFOLD_" + absl::AsciiStrToUpper(absl::StrReplaceAll(flag.substr(2), {{"-", "_"}}));
  }

  // Values are checked as they are set: CLI11 ignores a variable that one of its validators
  // refuses.
  void Add(const std::string& flag, const char* type, const std::string& shown, const char* help,
           const std::function<void(const std::string&)>& set) {
    app_.add_option_function<std::string>(flag, set, help)
        ->type_name(type)
        ->default_str(shown)
        ->take_last()
        ->envname(VariableOf(flag));
  }

  CLI::App& app_;
};

void Declare(Flags flags, Options& options) {
  constexpr int64_t kAny = std::numeric_limits<int64_t>::max();
  Limits& limits = options.limits;
  flags.Group("Serving");
  flags.Text("--listen", options.listen, "HOST:PORT",
             "Where to serve gRPC, or unix:PATH; port 0 picks a free one");
  flags.Text("--metrics-listen", options.metrics_listen, "HOST:PORT",
             "Where to serve /metrics, or off");
  flags.Text("--health-listen", options.health_listen, "HOST:PORT",
             "A plaintext port that serves only health, or off");
  flags.Text("--http-listen", options.http_listen, "HOST:PORT",
             "Where to serve read-only queries and a page over HTTP, or off");
  flags.Count("--threads", options.threads, 4096,
              "Threads that compute; 0 is one per CPU, and beyond two at most one per 80 MiB of "
              "--memory-limit");
  flags.Text("--data-root", options.data_root, "DIR", "Lets callers read the files under DIR");
  flags.List("--mount", options.mounts, "NAME=LOCATION",
             "Lets callers read a directory, s3:// or http(s):// location by that name; "
             "options such as #profile=NAME or #immutable follow it");
  flags.Time("--mount-check-interval", options.mount_check_interval,
             "How often each mount is checked");
  flags.Text("--log-level", options.log_level, "LEVEL",
             "debug (every call), info, warning or error");

  flags.Group("Access");
  flags.Text("--tls-cert", options.tls_cert, "FILE", "The server's PEM certificate chain");
  flags.Text("--tls-key", options.tls_key, "FILE", "Its PEM private key");
  flags.Text("--tls-client-ca", options.tls_client_ca, "FILE",
             "Requires client certificates that these PEM authorities signed");
  flags.Text("--token-file", options.token_file, "FILE",
             "Requires one of its bearer tokens, one a line with its name, mounts and limits");
  flags.Time("--reload-interval", options.reload_interval, "How often those files are read again");
  flags.List("--http-allow-origin", options.http_origins, "ORIGIN",
             "Lets the pages of that origin, such as https://example.org, make HTTP queries");
  flags.List("--http-allow-host", options.http_hosts, "NAME",
             "A name that HTTP requests may call the server by, where it has no TLS or tokens");
  flags.Switch("--insecure", options.insecure, "Serves beyond loopback without TLS or credentials");

  flags.Group("Limits");
  flags.Size("--memory-limit", limits.memory_bytes,
             "For payloads, states, results and stored tensors; by default it follows the "
             "container or machine");
  flags.Text("--spill-dir", limits.spill_directory, "DIR",
             "Where a call may keep a decoded copy that does not fit in memory; without it, the "
             "source is read again");
  flags.Size("--cache-size", limits.cache_bytes,
             "For cached chunks, states and results, while calls do not need it; half of the "
             "memory by default, and 0 for no cache");
  flags.Text("--cache-dir", limits.cache_directory, "DIR",
             "Where the cache also keeps entries, across restarts");
  flags.Size("--cache-dir-size", limits.cache_directory_bytes,
             "The most that it keeps there; 10GiB by default");
  flags.Size("--max-message-size", limits.max_message_bytes,
             "The largest request message; 64MiB by default");
  flags.Size("--max-metadata-size", limits.max_metadata_bytes,
             "The most that a message holds besides data; 1MiB by default");
  flags.Size("--max-result-size", limits.max_result_bytes,
             "The largest result; a quarter of the memory by default");
  flags.Count("--max-expanded-elements", limits.max_expanded_elements, kAny,
              "The most elements that strides or views may repeat a buffer to");
  flags.Count("--max-elements", limits.max_elements, kAny,
              "The most elements that one call may read");
  flags.Size("--store-limit", limits.store_bytes, "For stored tensors; half the memory by default");
  flags.Time("--store-idle-timeout", limits.store_idle_timeout,
             "How long an unused stored tensor lives");
  flags.Size("--receive-window", limits.receive_window_bytes,
             "What a call may send before it is admitted; by default it follows the memory");
  flags.Count("--max-queued-calls", limits.max_queued_calls, kAny,
              "Calls that may wait for memory; by default it follows the memory");
  flags.Count("--max-queued-small-calls", limits.max_queued_small_calls, kAny,
              "Small calls that may wait beside those; by default it follows the memory");
  flags.Count("--max-connections", limits.max_connections, kAny,
              "Beyond it the idlest are closed; 4096 by default, or half the descriptor limit");
  flags.Time("--connection-idle-timeout", limits.connection_idle_timeout,
             "How long a connection stays open with no call");
  flags.Count("--max-health-calls", limits.max_health_calls, kAny,
              "Health checks, and health watches, open at once");
  flags.Time("--queue-timeout", limits.queue_timeout, "How long a call waits for memory");
  flags.Time("--upload-timeout", limits.upload_timeout, "How long the server waits for a message");
  flags.Size("--min-upload-rate", limits.min_upload_bytes_per_second,
             "Bytes a second that a stream must average");
  flags.Time("--reply-timeout", limits.reply_timeout,
             "How long a caller may take to read a message");
  flags.Time("--drain-timeout", limits.drain_timeout, "How long calls get to end after SIGTERM");
  flags.Time("--keepalive-interval", limits.keepalive_interval,
             "How often a silent connection is pinged");
  flags.Time("--keepalive-timeout", limits.keepalive_timeout, "How long it has to answer");
}

}  // namespace

std::variant<Options, int> ParseFlags(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Serves exact tensor reductions over gRPC and HTTP.", "tenfold-server");
  app.set_version_flag("--version", "tenfold-server " TENFOLD_VERSION);
  Declare(Flags(app), options);
  try {
    app.parse(argc, argv);
    const std::string& level = options.log_level;
    if (level != "debug" && level != "info" && level != "warning" && level != "error") {
      throw CLI::ValidationError("--log-level",
                                 Quoted(level) + " is not debug, info, warning or error");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return options;
}

}  // namespace tenfold::server
