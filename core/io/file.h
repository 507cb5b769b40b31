// Files as sources of bytes. They are read with pread, never mapped, so a file that shrinks while
// it is in use makes a read fail, not the process. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold {

// Owns a file descriptor; a negative one stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

// Opens a regular file. Anything else, such as a directory, a FIFO or a device, is refused without
// being opened. No error, then or later, holds the path.
absl::StatusOr<SharedBytes> OpenFile(const std::string& path);

// The same for an entry of an open directory, which may not be a symbolic link.
absl::StatusOr<SharedBytes> OpenFileIn(const Descriptor& directory, const std::string& name);

// The status for an errno value: "<action>: No such file or directory".
absl::Status FileError(int error, std::string_view action);

}  // namespace tenfold
