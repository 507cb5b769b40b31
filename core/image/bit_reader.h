// Reads a stream of bits, from each byte's highest bit down. Past the end it gives zeros, so a
// decoder need only ask now and then whether it has overrun.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "tenfold/core/tensor/status.h"

namespace tenfold::image {

class BitReader {
 public:
  // How many of Peek's bits are sure to be the stream's.
  static constexpr int kPeekedBits = 57;

  explicit BitReader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  // The next bits, from the top of the word down.
  [[nodiscard]] uint64_t Peek() const {
    const size_t at = position_ / 8;
    uint64_t word = 0;
    if (at + sizeof(word) <= bytes_.size()) [[likely]] {
      std::memcpy(&word, bytes_.data() + at, sizeof(word));
    } else {
      for (size_t i = bytes_.size(); i-- > at;) word = word << 8 | static_cast<uint8_t>(bytes_[i]);
    }
    return __builtin_bswap64(word) << position_ % 8;
  }

  void Skip(int count) { position_ += count; }
  void SkipToByte() { position_ = (position_ + 7) / 8 * 8; }

  // Precondition: `count` is from 0 to 32.
  uint32_t Read(int count) {
    const uint64_t word = Peek();
    Skip(count);
    return static_cast<uint32_t>(word >> 32 >> (32 - count));
  }

  [[nodiscard]] bool has_overrun() const { return position_ > 8 * bytes_.size(); }

 private:
  std::span<const std::byte> bytes_;
  size_t position_ = 0;
};

inline absl::Status BadStream(const char* codec) {
  return absl::DataLossError(std::string(codec) + ": the stream is malformed or cut short");
}

}  // namespace tenfold::image
