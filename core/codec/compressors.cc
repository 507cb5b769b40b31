#include <blosc.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>

#include <cerrno>
#include <climits>
#include <cstring>

extern "C" {
#include <lzf.h>
#include <szlib.h>
}

#include "absl/strings/str_cat.h"
#include "tenfold/core/codec/codec.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::codec {
namespace {

using Input = std::span<const std::byte>;
using Output = std::span<std::byte>;
using Length = absl::StatusOr<size_t>;

// A stream chooses its blocks, and the library holds two. Its own choice is at most 1 MiB.
constexpr size_t kMaxBloscBlockBytes = size_t{16} << 20;

absl::Status Malformed() { return absl::DataLossError("the stream is malformed or cut short"); }
absl::Status TooLong(Output out) {
  return absl::DataLossError(
      absl::StrCat("it holds more than the ", out.size(), " bytes expected"));
}

Codec Compressor(std::string_view name, std::function<Length(Input, Output)> expand,
                 int64_t state_bytes = 0, int64_t most_scratch_bytes = 0) {
  // Generous: no encoder adds a quarter to noise.
  const auto bound = [](int64_t size) { return SaturatingAdd(size, size / 4 + 4096); };
  auto decode = [expand = std::move(expand)](const Bytes& encoded,
                                             int64_t limit) -> absl::StatusOr<Bytes> {
    if (encoded.data.empty()) return absl::DataLossError("it is empty");
    if (encoded.data.size() > INT_MAX) return absl::DataLossError("it is longer than 2 GiB");
    std::shared_ptr<std::byte> buffer = PooledBuffer(limit);
    const Output out(buffer.get(), std::min<int64_t>(limit, INT_MAX));
    TENFOLD_ASSIGN_OR_RETURN(const size_t length, expand(encoded.data, out));
    return Bytes{out.first(length), std::move(buffer)};
  };
  return {name, bound, std::move(decode), true, state_bytes, most_scratch_bytes};
}

// Removes the little-endian length that comes first, and cuts `out` to it.
absl::Status TakeLength(Input& in, Output& out) {
  uint32_t length = 0;
  if (in.size() < sizeof(length)) return Malformed();
  std::memcpy(&length, in.data(), sizeof(length));
  if (length > out.size()) return TooLong(out);
  in = in.subspan(sizeof(length));
  out = out.first(length);
  return absl::OkStatus();
}

template <auto kFree>
struct FreeWith {
  void operator()(auto* context) const { kFree(context); }
};

Length ExpandZstd(Input in, Output out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, FreeWith<ZSTD_freeDCtx>> context(ZSTD_createDCtx());
  const size_t length =
      ZSTD_decompressDCtx(context.get(), out.data(), out.size(), in.data(), in.size());
  if (ZSTD_isError(length)) return absl::DataLossError(ZSTD_getErrorName(length));
  return length;
}

Length ExpandBlosc(Input in, Output out) {
  size_t length = 0;
  if (blosc_cbuffer_validate(in.data(), in.size(), &length) != 0) return Malformed();
  if (length > out.size()) return TooLong(out);
  size_t stored = 0;
  size_t block = 0;
  blosc_cbuffer_sizes(in.data(), &length, &stored, &block);
  if (block > kMaxBloscBlockBytes) {
    return absl::DataLossError(
        absl::StrCat("its blocks have ", block, " bytes; the limit is ", kMaxBloscBlockBytes));
  }
  const int written = blosc_decompress_ctx(in.data(), out.data(), length, /*threads=*/1);
  if (written < 0) return Malformed();
  return written;
}

// Streams may follow each other.
template <auto kInflate>
Length ExpandDeflate(Input in, Output out) {
  thread_local const std::unique_ptr<libdeflate_decompressor,
                                     FreeWith<libdeflate_free_decompressor>>
      context(libdeflate_alloc_decompressor());
  size_t length = 0;
  do {
    size_t read = 0;
    size_t written = 0;
    const libdeflate_result result =
        kInflate(context.get(), in.data(), in.size(), out.data() + length, out.size() - length,
                 &read, &written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return TooLong(out);
    if (result != LIBDEFLATE_SUCCESS) {
      return absl::DataLossError("the stream is malformed or cut short, or fails its checksum");
    }
    in = in.subspan(read);
    length += written;
  } while (!in.empty() && length < out.size());
  return length;
}

Length ExpandLz4(Input in, Output out) {
  TENFOLD_RETURN_IF_ERROR(TakeLength(in, out));
  const int written =
      LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()),
                          reinterpret_cast<char*>(out.data()), in.size(), out.size());
  if (written != std::ssize(out)) return Malformed();
  return out.size();
}

Length ExpandBz2(Input in, Output out) {
  auto length = static_cast<unsigned>(out.size());
  const int result = BZ2_bzBuffToBuffDecompress(
      reinterpret_cast<char*>(out.data()), &length,
      const_cast<char*>(reinterpret_cast<const char*>(in.data())), in.size(), 0, 0);
  if (result == BZ_OUTBUFF_FULL) return TooLong(out);
  if (result != BZ_OK) return Malformed();
  return length;
}

Length ExpandLzf(Input in, Output out) {
  const unsigned length = lzf_decompress(in.data(), in.size(), out.data(), out.size());
  if (length == 0) return errno == E2BIG ? TooLong(out) : Malformed();
  return length;
}

Length ExpandSzip(const SzipOptions& options, Input in, Output out) {
  // The library divides by these, and allocates by them.
  const uint32_t bits = options.bits_per_pixel;
  if (options.pixels_per_block < 2 || options.pixels_per_block > SZ_MAX_PIXELS_PER_BLOCK ||
      options.pixels_per_block % 2 != 0 || options.pixels_per_scanline < options.pixels_per_block ||
      options.pixels_per_scanline > SZ_MAX_PIXELS_PER_SCANLINE || bits < 1 ||
      (bits > 32 && bits != 64)) {
    return absl::DataLossError("its parameters are out of range");
  }
  TENFOLD_RETURN_IF_ERROR(TakeLength(in, out));
  SZ_com_t parameters{};
  parameters.options_mask = static_cast<int>(options.mask);
  parameters.bits_per_pixel = static_cast<int>(bits);
  parameters.pixels_per_block = static_cast<int>(options.pixels_per_block);
  parameters.pixels_per_scanline = static_cast<int>(options.pixels_per_scanline);
  size_t length = out.size();
  if (SZ_BufftoBuffDecompress(out.data(), &length, in.data(), in.size(), &parameters) != SZ_OK) {
    return Malformed();
  }
  return length;
}

}  // namespace

Codec Zstd() { return Compressor("zstd", ExpandZstd, 256 << 10); }
Codec Blosc() { return Compressor("blosc", ExpandBlosc, 3 << 20, 2 * kMaxBloscBlockBytes); }
Codec Gzip() { return Compressor("gzip", ExpandDeflate<libdeflate_gzip_decompress_ex>); }
Codec Zlib() { return Compressor("zlib", ExpandDeflate<libdeflate_zlib_decompress_ex>); }
Codec Deflate() { return Compressor("deflate", ExpandDeflate<libdeflate_deflate_decompress_ex>); }
Codec Lz4() { return Compressor("lz4", ExpandLz4); }
Codec Bz2() { return Compressor("bz2", ExpandBz2, 4 << 20); }
Codec Lzf() { return Compressor("lzf", ExpandLzf); }
Codec Szip(const SzipOptions& options) {
  return Compressor(
      "szip", [options](Input in, Output out) { return ExpandSzip(options, in, out); }, 0,
      INT64_MAX);
}

}  // namespace tenfold::codec
