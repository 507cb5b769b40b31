// The flags that say where a command's work is done, and the errors that come from there.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "client/cli/command.h"
#include "tenfold/client/client.h"

namespace tenfold::cli {

class Connection {
 public:
  // Adds the flags, and makes the command call `run` once they have been read. `run` keeps this
  // object alive.
  void Attach(Command& command, std::function<ExitCode()> run);
  // Adds --remote and --threads, for a command that reads files.
  void AddPlaceFlags(Command& command);

  [[nodiscard]] bool names_server() const { return !server_.empty() && server_ != kEmbedded; }
  // Whether paths are the server's.
  [[nodiscard]] bool remote() const { return remote_; }
  [[nodiscard]] std::string server() const { return server_.empty() ? "127.0.0.1:50051" : server_; }
  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] CallOptions call_options() const;

  absl::StatusOr<Client> ConnectToServer();
  // To the server with --remote, and otherwise to the engine in this process.
  absl::StatusOr<Client> ConnectToFiles();

  // Says what went wrong.
  [[nodiscard]] ExitCode Fail(const absl::Status& status) const;

  std::optional<std::chrono::duration<double>> timeout;
  bool no_retry = false;

 private:
  absl::Status Settle();

  std::string server_;
  bool remote_ = false;
  bool tls_ = false;
  TlsOptions tls_files_;
  ClientOptions options_;
  ExitCode failure_ = kFailure;
  bool embedded_ = false;
};

}  // namespace tenfold::cli
