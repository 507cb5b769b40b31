// `tenfold health` and `tenfold describe`.
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/json.h"

namespace tenfold::cli {
namespace {

constexpr std::chrono::seconds kQuestionTimeout{5};

struct ServerFlags {
  ServerFlags() { connection.timeout = kQuestionTimeout; }

  Connection connection;
  bool json = false;
};

}  // namespace

Command HealthCommand() {
  Command command{"health",
                  "Exit with 0 if the server is serving",
                  {"tenfold health --server 127.0.0.1:50051"}};
  const auto flags = std::make_shared<ServerFlags>();
  flags->connection.Attach(command, [flags] {
    Connection& connection = flags->connection;
    const absl::StatusOr<Client> client = connection.ConnectToServer();
    const absl::Status health =
        client.ok() ? client->CheckHealth(connection.call_options()) : client.status();
    if (!health.ok()) return connection.Fail(health);
    std::cout << "SERVING\n";
    return kSuccess;
  });
  return command;
}

Command DescribeCommand() {
  Command command{
      "describe",
      "Show the server's version and limits",
      {"tenfold describe --server 127.0.0.1:50051", "tenfold describe --server embedded --json"}};
  const auto flags = std::make_shared<ServerFlags>();
  command.AddSwitch("--json", "Print them as JSON", flags->json);
  flags->connection.Attach(command, [flags] {
    Connection& connection = flags->connection;
    const absl::StatusOr<Client> client = connection.ConnectToServer();
    if (!client.ok()) return connection.Fail(client.status());
    const absl::StatusOr<ServerInfo> server = client->Describe(connection.call_options());
    if (!server.ok()) return connection.Fail(server.status());
    std::cout << (flags->json ? ServerJson(*server) : ServerText(*server));
    return kSuccess;
  });
  return command;
}

}  // namespace tenfold::cli
