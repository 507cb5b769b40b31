// The file operations of a save. None follows a symbolic link, and no error holds a path.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/io/file.h"

namespace tenfold::save {

// For errno.
absl::Status WriteError();

// Negative if it fails.
Descriptor OpenDirectory(int holder, const std::string& name);
// All but "." and "..".
absl::StatusOr<std::vector<std::string>> NamesIn(int directory);

absl::Status WriteAt(int file, int64_t offset, std::span<const std::byte> bytes);
// A network's file system tells of a full disk only now.
absl::Status CheckWritten(int file);
// Precondition: nothing has that name.
absl::Status WriteNewFile(int directory, const std::string& name, std::span<const std::byte> bytes);

// These take a file, or a directory with all that is in it.
absl::Status SyncTree(int holder, const std::string& name);
void RemoveTree(int holder, const std::string& name);

// 128 random bits, as hexadecimal digits.
std::string RandomName();

inline std::span<const std::byte> BytesOf(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace tenfold::save
