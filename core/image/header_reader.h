// Reads the scattered parts of an image file's header, within limits.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tenfold/core/tensor/byte_source.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::image {

// Precondition: there are at most 8 bytes.
uint64_t UnsignedOf(std::string_view bytes, bool big_endian);

// DATA_LOSS unless the range lies inside a file of that size.
absl::Status CheckInFile(int64_t file_bytes, uint64_t offset, uint64_t length);

// A part of a file, such as a table of where the tiles are. Its bytes are either held, or read
// when they are wanted. Thread-safe.
struct FilePart {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string held;

  [[nodiscard]] bool is_held() const { return held.size() == size; }
  // Precondition: the part lies in the file, and the range in the part.
  [[nodiscard]] absl::StatusOr<std::string> Read(const ByteSource& file, uint64_t first,
                                                 uint64_t length) const;
};

// Is told of memory that parsing is about to take, and may refuse it. It may be empty.
using TakeMemory = std::function<absl::Status(int64_t bytes)>;

// Not thread-safe.
class HeaderReader {
 public:
  // A header that takes more than `most_bytes` of reading is UNIMPLEMENTED.
  HeaderReader(const ByteSource& file, uint64_t most_bytes, TakeMemory take)
      : file_(file), most_bytes_(most_bytes), take_(std::move(take)) {}

  [[nodiscard]] const ByteSource& file() const { return file_; }

  // The result lasts until the next call.
  absl::StatusOr<std::string_view> Read(uint64_t offset, uint64_t length);
  absl::StatusOr<std::string_view> Read(const FilePart& part);

  // Charges for what is built from the bytes that were read. Over 512 MiB in all is UNIMPLEMENTED.
  absl::Status Take(int64_t bytes);

  // Checks that the table lies in the file, and holds it unless too many bytes of tables are held.
  absl::Status HoldIfRoom(FilePart& table);
  [[nodiscard]] int64_t table_bytes() const { return static_cast<int64_t>(table_bytes_); }

 private:
  const ByteSource& file_;
  uint64_t most_bytes_;
  TakeMemory take_;
  int64_t taken_bytes_ = 0;
  int64_t charged_bytes_ = 0;
  uint64_t read_bytes_ = 0;
  uint64_t table_bytes_ = 0;
  std::string window_;  // What was last read, and a little more.
  uint64_t window_start_ = 0;
};

}  // namespace tenfold::image
