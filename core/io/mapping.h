// A file mapped for reading, which may shrink or fail without ending the process. A handler of
// SIGBUS then puts zeros in its place and notes it. Other faults go to the handler that was there
// before. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tenfold {

class Mapping {
 public:
  // Null if it cannot be mapped, or too many are.
  static std::unique_ptr<Mapping> Of(int descriptor, int64_t size);

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] const std::byte* data() const { return data_; }
  // Whether zeros have been read in place of the file.
  [[nodiscard]] bool failed() const;

 private:
  Mapping(std::byte* data, size_t slot) : data_(data), slot_(slot) {}

  std::byte* data_;
  size_t slot_;
};

}  // namespace tenfold
