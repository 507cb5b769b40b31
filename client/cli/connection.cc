#include "client/cli/connection.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"

namespace tenfold::cli {
namespace {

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

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// gRPC gives only the symptom of these mistakes.
const char* TlsHint(const std::string& message, bool uses_tls) {
  const auto says = [&](const char* text) { return message.find(text) != std::string::npos; };
  if (says("create security handshaker"))
    return " (check that --tls-key is the unencrypted key of --tls-cert)";
  if (uses_tls) return says("wrong version number") ? " (it may not use TLS)" : "";
  return says("Socket closed") || says("reset by peer")
             ? " (if it uses TLS, pass --tls or --tls-ca)"
             : "";
}

}  // namespace

void Connection::AddPlaceFlags(Command& command) {
  command.AddSwitch("--remote", "Paths are the server's, and no data is sent", remote_);
  command
      .Add("--threads", "N", "The most threads to use in this process (one for each CPU)",
           Into(options_.engine_threads, ParseCount))
      .variable = "TENFOLD_THREADS";
}

void Connection::Attach(Command& command, std::function<ExitCode()> run) {
  command.group = "Connection";
  command.Add("--server", "HOST:PORT", "The server, or a list of replicas", Into(server_))
      .variable = "TENFOLD_SERVER";
  command
      .Add("--timeout", "DURATION", "The deadline of a call, such as 500ms or 2m",
           Into(timeout, ParsePositiveDuration))
      .variable = "TENFOLD_TIMEOUT";
  command.AddSwitch("--tls", "Use TLS; each of the next four flags implies it", tls_).variable =
      "TENFOLD_CLIENT_TLS";
  command
      .Add("--tls-ca", "FILE", "The roots to trust, in place of the system's",
           Into(tls_files_.ca_file))
      .variable = "TENFOLD_CLIENT_TLS_CA";
  command
      .Add("--tls-cert", "FILE", "This client's certificate, for mutual TLS",
           Into(tls_files_.cert_file))
      .variable = "TENFOLD_CLIENT_TLS_CERT";
  command.Add("--tls-key", "FILE", "That certificate's key", Into(tls_files_.key_file)).variable =
      "TENFOLD_CLIENT_TLS_KEY";
  command
      .Add("--tls-server-name", "NAME", "The name to verify, if it is not the host",
           Into(tls_files_.server_name))
      .variable = "TENFOLD_CLIENT_TLS_SERVER_NAME";
  // These two read their variables later, so that either flag wins over both.
  command.Add("--token-file", "FILE", "Holds a bearer token (TENFOLD_CLIENT_TOKEN_FILE)",
              Into(options_.token, ReadToken));
  command
      .Add("--token", "TOKEN", "The token itself (TENFOLD_TOKEN, which other users cannot see)",
           Into(options_.token))
      .excludes = "--token-file";
  command
      .AddSwitch("--allow-insecure-token", "Send the token without TLS beyond loopback",
                 options_.allow_insecure_token)
      .variable = "TENFOLD_ALLOW_INSECURE_TOKEN";

  failure_ = command.failure;
  command.run = [this, run = std::move(run)] {
    const absl::Status status = Settle();
    if (status.ok()) return run();
    Tell("TENFOLD_CLIENT_TOKEN_FILE: " + std::string(status.message()));
    return kUsageError;
  };
}

absl::Status Connection::Settle() {
  const TlsOptions& tls = tls_files_;
  if (tls_ || !(tls.ca_file + tls.cert_file + tls.key_file + tls.server_name).empty())
    options_.tls = tls;
  options_.retry = !no_retry;
  if (options_.token.empty()) options_.token = Variable("TENFOLD_TOKEN");
  const std::string file = Variable("TENFOLD_CLIENT_TOKEN_FILE");
  return options_.token.empty() && !file.empty() ? Into(options_.token, ReadToken)(file)
                                                 : absl::OkStatus();
}

CallOptions Connection::call_options() const {
  if (!timeout) return {};
  return {.timeout = duration_cast<std::chrono::nanoseconds>(*timeout)};
}

absl::StatusOr<Client> Connection::ConnectToServer() {
  embedded_ = server_ == kEmbedded;
  return Client::Connect(server(), options_);
}

absl::StatusOr<Client> Connection::ConnectToFiles() {
  if (remote_) return ConnectToServer();
  embedded_ = true;
  return Client::Connect(kEmbedded, options_);
}

ExitCode Connection::Fail(const absl::Status& status) const {
  const std::string message(status.message());
  const auto blame = [&](const char* what, const char* hint = "") {
    return embedded_ ? message : absl::StrCat("the server at ", server(), what, message, hint);
  };
  if (absl::IsUnavailable(status)) {
    Tell(blame(" is unavailable: ", TlsHint(message, options_.tls.has_value())));
  } else if (absl::IsDeadlineExceeded(status)) {
    Tell(blame(" did not answer in time: "));
  } else if (absl::IsUnauthenticated(status)) {
    Tell(blame(" refused the credentials: "));
  } else {
    Tell(message);
  }
  return failure_;
}

}  // namespace tenfold::cli
