// What the commands that go through every array of a file share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/connection.h"
#include "client/cli/files.h"
#include "client/cli/inspect/table.h"
#include "client/cli/progress.h"

namespace tenfold::cli {

struct SurveyFlags {
  Connection connection;
  FileFlags files;
  std::vector<std::string> patterns;
  bool json = false;

  void AddTo(Command& command);

  // Those of the connection, for a call whose work shows on `progress`.
  [[nodiscard]] CallOptions OptionsShowing(Progress& progress) const;
  // As Connection::Fail, unless one of the paths is a table.
  [[nodiscard]] ExitCode Fail(const absl::Status& status, ExitCode code) const;
};

// What `stats` and `diff` share beside those.
struct ReportFlags : SurveyFlags {
  std::string sort;  // Empty unless it is given.
  bool reverse = false;
  bool only_summary = false;

  void AddOrderTo(Command& command, std::span<const std::string_view> sort_keys);
};

Row SkippedRow(const std::string& name, const std::string& type);

// "1 array", "2 arrays".
std::string Counted(int64_t count, const std::string& noun);

}  // namespace tenfold::cli
