// Reads the files that hold certificates, keys and tokens. Thread-safe.
#pragma once

#include <string>

#include "tenfold/core/io/file.h"

namespace tenfold::server {

// The text, without any byte order mark. Errors name `flag` and the path, never the content.
inline absl::StatusOr<std::string> ReadCredentialFile(const std::string& path, const char* flag) {
  constexpr int64_t kMaxBytes = int64_t{4} << 20;
  const absl::StatusOr<SharedBytes> file = OpenFile(path);
  absl::Status status = file.status();
  if (status.ok() && (*file)->size() > kMaxBytes)
    status = absl::OutOfRangeError("it is over 4 MiB");
  std::string text(status.ok() ? (*file)->size() : 0, '\0');
  if (status.ok()) status = (*file)->CopyTo(0, std::as_writable_bytes(std::span(text)));
  if (!status.ok()) return InvalidField(flag, path + ": " + std::string(status.message()));
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

}  // namespace tenfold::server
