// The bytes of a stream that have arrived and are not yet consumed. One thread at a time may use
// it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "tenfold/core/tensor/byte_source.h"

namespace tenfold {

class StreamQueue {
 public:
  // A piece, and the offset in the stream of its first byte.
  struct Segment {
    int64_t start;
    SharedBytes bytes;

    [[nodiscard]] int64_t end() const { return start + bytes->size(); }
  };

  [[nodiscard]] int64_t received() const { return received_; }

  // Keeps a large piece as it is. Small ones are copied together, so that however a sender cuts
  // the stream, the bookkeeping stays a small fraction of the bytes.
  absl::Status Push(SharedBytes piece);

  // Removes the next `length` bytes and returns them in place. Precondition: they have arrived.
  SharedBytes Pop(int64_t length);

 private:
  void SealSmallPieces();

  std::deque<Segment> segments_;
  std::vector<std::byte> small_pieces_;  // The newest bytes, which follow `segments_`.
  int64_t received_ = 0;
  int64_t popped_ = 0;
};

}  // namespace tenfold
