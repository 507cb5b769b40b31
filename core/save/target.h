// The name that a save is to have, and the rules for what it may replace.
#pragma once

#include "tenfold/core/io/file.h"
#include "tenfold/core/save/request.h"

namespace tenfold::save {

struct Target {
  // Fails unless the caller may write there. With `makes_directories`, those on the way are made.
  static absl::StatusOr<Target> Find(const Sources& sources, const std::string& path,
                                     bool makes_directories);

  // What has the name now, if a store or else a file may take its place.
  [[nodiscard]] absl::StatusOr<std::optional<struct stat>> FindReplaced(bool is_store,
                                                                        bool overwrite) const;
  // Refuses a name that is one of these paths, holds one or lies inside one.
  [[nodiscard]] absl::Status CheckIsNoInput(const std::vector<std::string>& inputs) const;

  Descriptor directory;
  std::string name;
  std::string local_path;  // Never shown.
};

}  // namespace tenfold::save
