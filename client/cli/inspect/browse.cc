// `tenfold browse`.
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/terminal.h"

namespace tenfold::cli {
namespace {

struct BrowseFlags {
  Connection connection;
  std::string path;
};

absl::Status PrintFolder(BrowseFlags& flags) {
  Connection& connection = flags.connection;
  // Only a server has mounts.
  TENFOLD_ASSIGN_OR_RETURN(const Client client, flags.path.empty() ? connection.ConnectToServer()
                                                                   : connection.ConnectToFiles());
  TENFOLD_ASSIGN_OR_RETURN(const FolderContents folder,
                           client.Browse(flags.path, connection.call_options()));
  if (folder.is_dataset) Tell("it is a dataset, whose arrays `tenfold ls` lists");
  for (const auto& [name, path, is_folder] : folder.entries) {
    std::cout << Printable(path) << (is_folder && !flags.path.empty() ? "/\n" : "\n");
  }
  return absl::OkStatus();
}

}  // namespace

Command BrowseCommand() {
  Command command{"browse",
                  "List a server's mounts, or the datasets in a folder",
                  {"tenfold browse --server 127.0.0.1:50051",
                   "tenfold browse climate:era5 --remote --server 127.0.0.1:50051"}};
  const auto flags = std::make_shared<BrowseFlags>();
  command.Add("FOLDER", "PATH", "A folder; without one, the mounts", Into(flags->path))
      .is_optional = true;
  flags->connection.AddPlaceFlags(command);
  flags->connection.Attach(command, [flags] {
    const absl::Status status = PrintFolder(*flags);
    return status.ok() ? kSuccess : flags->connection.Fail(status);
  });
  return command;
}

}  // namespace tenfold::cli
