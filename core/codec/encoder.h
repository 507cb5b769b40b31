// Compresses the chunks that are saved. Thread-safe.
#pragma once

#include "tenfold/core/codec/codec.h"

namespace tenfold::codec {

inline constexpr int kBloscBlockBytes = 256 << 10;

struct Encoder {
  // Blosc holds zstd.
  enum class Kind : uint8_t { kNone, kGzip, kZlib, kZstd, kBlosc };

  // The result may be `plain` itself. Precondition: that is at most kMaxChunkBytes.
  [[nodiscard]] absl::StatusOr<Bytes> Encode(Bytes plain) const;
  // The most that this allocates for so many bytes.
  [[nodiscard]] int64_t WorkingBytes(int64_t size) const;

  Kind kind = Kind::kNone;
  int level = 1;
  // If over 1, the bytes of elements of this size are shuffled first.
  int64_t shuffled_bytes = 1;
};

}  // namespace tenfold::codec
