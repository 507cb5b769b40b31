// A location that callers may read by a name, and its options. Thread-safe.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tenfold/core/store/s3_settings.h"
#include "tenfold/core/store/tally.h"

namespace tenfold::source {

// What stands for the data root among the names of mounts.
inline constexpr char kDataRootName[] = ".";

// An option is a member here and a row of the table in mount.cc.
struct Mount {
  std::string name;
  std::string location;  // A directory, s3://, http:// or https://.

  bool is_immutable = false;  // The operator's promise that no object there ever changes.
  bool is_writable = false;   // Place::may_write also says whether the caller may.
  std::string probe;          // The object whose presence shows that it works.
  S3Choices s3;
  std::vector<std::string> redirects;

  std::shared_ptr<StoreTally> tally = std::make_shared<StoreTally>();
};

// Letters, digits, '_' and '-'.
bool IsMountName(const std::string& text);

// "NAME=LOCATION", and then any number of "#option" and "#option=value". Errors hold no location or
// value, which may have a password.
absl::StatusOr<Mount> ParseMount(const std::string& text);

}  // namespace tenfold::source
