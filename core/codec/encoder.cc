#include "tenfold/core/codec/encoder.h"

#include <blosc.h>
#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>

#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::codec {
namespace {

// More than any of the libraries adds to bytes that do not compress.
int64_t EncodedBound(int64_t size) { return size + size / 128 + 1024; }

template <int64_t kSize>
void ShuffleWords(const std::byte* __restrict in, int64_t count, std::byte* __restrict out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 8
    for (int64_t k = 0; k < kSize; ++k) out[k * count + i] = in[i * kSize + k];
  }
}

// Precondition: the elements have 2, 4 or 8 bytes.
Bytes Shuffled(const Bytes& plain, int64_t element_bytes) {
  const std::shared_ptr<std::byte> buffer = PooledBuffer(std::ssize(plain.data));
  const auto shuffle = element_bytes == 2   ? ShuffleWords<2>
                       : element_bytes == 4 ? ShuffleWords<4>
                                            : ShuffleWords<8>;
  shuffle(plain.data.data(), std::ssize(plain.data) / element_bytes, buffer.get());
  return {{buffer.get(), plain.data.size()}, buffer};
}

// The size of the result, or 0 if the library had no memory.
size_t Compress(const Encoder& encoder, std::span<const std::byte> in, std::span<std::byte> out) {
  if (encoder.kind == Encoder::Kind::kBlosc) {
    return std::max(0, blosc_compress_ctx(encoder.level, BLOSC_SHUFFLE, encoder.shuffled_bytes,
                                          in.size(), in.data(), out.data(), out.size(),
                                          BLOSC_ZSTD_COMPNAME, kBloscBlockBytes, 1));
  }
  if (encoder.kind == Encoder::Kind::kZstd) {
    const size_t size = ZSTD_compress(out.data(), out.size(), in.data(), in.size(), encoder.level);
    return ZSTD_isError(size) != 0 ? 0 : size;
  }
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> state(
      libdeflate_alloc_compressor(encoder.level), libdeflate_free_compressor);
  if (state == nullptr) return 0;
  const auto deflate =
      encoder.kind == Encoder::Kind::kGzip ? libdeflate_gzip_compress : libdeflate_zlib_compress;
  return deflate(state.get(), in.data(), in.size(), out.data(), out.size());
}

}  // namespace

absl::StatusOr<Bytes> Encoder::Encode(Bytes plain) const {
  if (kind == Kind::kNone) return plain;
  if (shuffled_bytes > 1 && kind != Kind::kBlosc) plain = Shuffled(plain, shuffled_bytes);
  const int64_t room = EncodedBound(std::ssize(plain.data));
  const std::shared_ptr<std::byte> buffer = PooledBuffer(room);
  const size_t size = Compress(*this, plain.data, std::span(buffer.get(), room));
  if (size == 0) return absl::ResourceExhaustedError("there is no memory to compress a chunk");
  return Bytes{{buffer.get(), size}, buffer};
}

int64_t Encoder::WorkingBytes(int64_t size) const {
  if (kind == Kind::kNone) return 0;
  // At its higher levels, zstd's tables follow the size of its input.
  const int64_t window = kind == Kind::kBlosc ? std::min<int64_t>(size, kBloscBlockBytes) : size;
  const bool has_tables = (kind == Kind::kZstd || kind == Kind::kBlosc) && level > 2;
  const int64_t state = (2 << 20) + (has_tables ? 32 * std::min<int64_t>(window, 32 << 20) : 0);
  const int64_t buffers = shuffled_bytes > 1 && kind != Kind::kBlosc ? 2 : 1;
  return state + buffers * EncodedBound(size) / 4 * 5;
}

}  // namespace tenfold::codec
