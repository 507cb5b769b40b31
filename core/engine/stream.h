// Turns a tensor's buffer, arriving in pieces cut at any byte, into blocks for an Accumulator or a
// Partial. Blocks end at fixed offsets of the buffer, so results do not depend on the cuts. Pieces
// are read in place and released once used. One thread at a time may use it. After an error, every
// call returns that error.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "tenfold/core/engine/reduce.h"

namespace tenfold {

struct StreamShape {
  Layout layout;  // After any views.
  int64_t buffer_bytes = 0;
  // Either a whole mask that broadcasts to the layout's shape, or one that arrives beside the data
  // with a byte for each element of the buffer.
  std::optional<Array> mask;
  bool mask_is_streamed = false;

  // The other operands are whole too, and broadcast to the layout's shape.
  std::optional<Array> second = std::nullopt;
  std::optional<Array> weights = std::nullopt;
  std::optional<Array> labels = std::nullopt;
};

class BlockStream {
 public:
  // The buffer is consumed in windows of this size.
  static constexpr int64_t kWindowBytes = int64_t{4} << 20;
  // The data may run this far ahead of a streamed mask, and the mask this far ahead of the data.
  static constexpr int64_t kMaxLeadBytes = int64_t{8} << 20;

  using Consumer = std::function<absl::Status(const Input& block, const Dims& origin)>;

  // The most of the stream that it keeps alive between one Drain and the next Append.
  static int64_t MemoryFor(const StreamShape& shape);

  static absl::StatusOr<BlockStream> Create(StreamShape shape, Consumer consume);

  BlockStream(BlockStream&&) noexcept;
  BlockStream& operator=(BlockStream&&) noexcept;
  ~BlockStream();

  // Takes the next bytes of the buffer and of a streamed mask; either may be null. It does no
  // reducing, and fails as soon as there are more bytes than declared.
  absl::Status Append(SharedBytes data, SharedBytes mask = nullptr);

  // Whether Drain has a window to consume. Drain before appending much more.
  [[nodiscard]] bool ready() const;

  // Gives the consumer every complete window; the buffer's last one may be short.
  absl::Status Drain();

  // Drains, and fails if fewer bytes came than were declared.
  absl::Status Close();

 private:
  struct Impl;
  explicit BlockStream(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace tenfold
