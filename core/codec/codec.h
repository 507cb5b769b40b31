// The steps from a chunk's stored bytes to its plain ones, which Zarr calls codecs and HDF5
// filters. Immutable and thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "tenfold/core/tensor/dtype.h"
#include "tenfold/core/tensor/scalar.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold::codec {

// The most that one chunk holds, decoded. With what encoding may add, it fits the libraries' ints.
inline constexpr int64_t kMaxChunkBytes = int64_t{3} << 29;

struct Bytes {
  std::span<const std::byte> data;
  std::shared_ptr<const void> owner;
};

struct Codec {
  std::string_view name;  // A literal.
  // The most that `size` bytes become when they are encoded.
  std::function<int64_t(int64_t size)> encoded_bound;
  // It gives at most `limit` bytes, if it takes at most their bound. The error is a bare cause.
  std::function<absl::StatusOr<Bytes>(const Bytes& encoded, int64_t limit)> decode;
  bool copies = true;
  int64_t state_bytes = 0;         // What its library takes, beside the result.
  int64_t most_scratch_bytes = 0;  // It may also take twice the result's size, up to this.
};

// Compressors. Each verifies the checksum that its stream may have.
Codec Zstd();
Codec Blosc();
Codec Gzip();
Codec Zlib();
Codec Deflate();  // Bare, as in a zip archive.
Codec Lz4();      // One block, after its decoded length.
Codec Bz2();
Codec Lzf();
struct SzipOptions {
  uint32_t mask = 0;
  uint32_t pixels_per_block = 0;
  uint32_t bits_per_pixel = 0;
  uint32_t pixels_per_scanline = 0;
};
Codec Szip(const SzipOptions& options);

// Checksums of four bytes, before or after what they cover.
Codec Crc32(bool at_start);
Codec Crc32c(bool at_start);
Codec Adler32(bool at_start);
Codec Fletcher32();
// That of gzip and zip. `so_far` is that of the bytes before these.
uint32_t Crc32Of(std::span<const std::byte> bytes, uint32_t so_far = 0);

// A type, as it is stored.
struct StoredType {
  DType dtype = DType::kUint8;
  bool big_endian = false;

  // The size of the words whose bytes are reversed; 1 if none are.
  [[nodiscard]] int64_t swapped_word() const { return big_endian ? SizeOf(RealPartOf(dtype)) : 1; }
};

Codec Shuffle(int64_t element_bytes);
// Each `encoded` element is the step from the element before.
Codec Delta(StoredType decoded, StoredType encoded);

// These three take integers or real floats. The first only changes their type.
Codec Quantize(StoredType decoded, StoredType encoded);
// An element is `encoded / scale + offset`: in the encoded type if that is a float, else in
// float64.
Codec FixedScaleOffset(StoredType decoded, StoredType encoded, double scale, double offset);
// The same in the one dtype that both types have. Integers must divide exactly.
// Precondition: the scale has a bit set.
Codec ScaleOffset(StoredType decoded, StoredType encoded, const Element& scale,
                  const Element& offset);

}  // namespace tenfold::codec
