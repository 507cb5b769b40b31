// What the commands that go through every array of a file share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/cli/connection.h"
#include "client/cli/files.h"

namespace tenfold::cli {

struct SurveyFlags {
  Connection connection;
  FileFlags files;
  std::vector<std::string> patterns;
  bool json = false;

  void AddTo(Command& command);

  // The arrays whose names match, with numbers in the names in numeric order.
  absl::StatusOr<FileContents> List(const Client& client, const ServerFile& file) const;
  // As Connection::Fail, unless one of the paths is a table.
  [[nodiscard]] ExitCode Fail(const absl::Status& status, ExitCode code) const;
};

// One array of `file`, as it was when it was listed. Copies of it are read once.
Source ArrayOf(ServerFile file, const std::string& name, const TensorInfo& info,
               std::vector<View> views = {});

// An array without a name goes by that of its file.
std::string ShownName(const std::string& name, const std::string& path);

// Reductions of one array, which share a read of it.
struct Questions {
  std::vector<Reduction> reductions;
  TensorInfo info;
};

// For each array its results in order, or the first error. Shows progress meanwhile.
absl::StatusOr<std::vector<absl::StatusOr<std::vector<Result>>>> Ask(
    const Client& client, CallOptions options, std::span<const Questions> arrays);

int64_t IntegerOf(const Tensor& scalar);

}  // namespace tenfold::cli
