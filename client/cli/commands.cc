#include "client/cli/commands.h"

#include <atomic>
#include <csignal>
#include <fstream>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/json.h"
#include "client/cli/load/report.h"
#include "client/cli/load/runner.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

std::atomic<bool> interrupted = false;

// The first signal ends the run with a report; a second one ends the process.
void Interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

absl::StatusOr<LoadResult> RunWithProgress(const CommonFlags& common, const LoadConfig& config) {
  ProgressBar bar(ProgressBar::Elsewhere::kOccasionalLines);
  bool started = false;
  return RunLoad(common.server, common.client, config, [&](const LoadResult& so_far) {
    // During the set-up there is nothing to report, so a signal ends the process as usual.
    if (!std::exchange(started, true)) {
      std::signal(SIGINT, Interrupt);
      std::signal(SIGTERM, Interrupt);
    }
    bar.Show(so_far.elapsed / config.duration, ProgressText(config, so_far));
    return !interrupted;
  });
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

CallOptions CommonFlags::call_options() const {
  if (!timeout) return {};
  return {.timeout = duration_cast<std::chrono::nanoseconds>(*timeout)};
}

ExitCode CommonFlags::Fail(const absl::Status& status) const {
  std::string message(status.message());
  if (absl::IsUnavailable(status)) {
    message = absl::StrCat("the server at ", server, " is unavailable: ", message,
                           TlsHint(message, client.tls.has_value()));
  } else if (absl::IsDeadlineExceeded(status)) {
    message = absl::StrCat("the server at ", server, " did not answer in time: ", message);
  } else if (absl::IsUnauthenticated(status)) {
    message = absl::StrCat("the server at ", server, " refused the credentials: ", message);
  }
  Tell(message);
  return kFailure;
}

ExitCode RunHealth(const CommonFlags& common) {
  const absl::StatusOr<Client> client = common.Connect();
  const absl::Status health =
      client.ok() ? client->CheckHealth(common.call_options()) : client.status();
  if (!health.ok()) return common.Fail(health);
  std::cout << "SERVING\n";
  return kSuccess;
}

ExitCode RunDescribe(const CommonFlags& common) {
  const absl::StatusOr<Client> client = common.Connect();
  if (!client.ok()) return common.Fail(client.status());
  const absl::StatusOr<ServerInfo> server = client->Describe(common.call_options());
  if (!server.ok()) return common.Fail(server.status());
  std::cout << (common.json ? ServerJson(*server) : ServerText(*server));
  return kSuccess;
}

ExitCode RunLoadTest(const CommonFlags& common, const LoadConfig& config) {
  const bool wants_page = !config.report_path.empty();
  const absl::Status unwritable = absl::InvalidArgumentError("cannot write " + config.report_path);
  // Found out before the run, without losing an earlier report.
  if (wants_page && !std::ofstream(config.report_path, std::ios::app))
    return common.Fail(unwritable);

  const absl::StatusOr<LoadResult> result = RunWithProgress(common, config);
  if (!result.ok()) return common.Fail(result.status());
  std::cout << (common.json ? LoadJson : TextReport)(common.server, config, *result) << std::flush;
  if (wants_page && !(std::ofstream(config.report_path)
                      << HtmlReport(common.server, config, *result) << std::flush)) {
    return common.Fail(unwritable);
  }
  const std::vector<std::string> failures = result->Failures(config);
  for (const std::string& failure : failures) Tell(failure);
  return failures.empty() ? kSuccess : kLoadTestFailed;
}

}  // namespace tenfold::cli
