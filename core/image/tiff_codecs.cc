#include "tenfold/core/image/tiff_codecs.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/names.h"
#include "tenfold/core/image/bit_reader.h"
#include "tenfold/core/image/libtiff.h"
#include "tenfold/core/tensor/buffer_pool.h"

namespace tenfold::image {
namespace {

enum class Decoder : uint8_t { kOwn, kLibtiff, kNone };

struct Scheme {
  int64_t compression;
  const char* name;
  Decoder decoder;
};

// The usual ones have decoders here, since opening libtiff costs as much as decoding a strip.
constexpr auto kSchemes = std::to_array<Scheme>({
    {PageFormat::kUncompressed, "none", Decoder::kOwn},
    {PageFormat::kLzw, "LZW", Decoder::kOwn},
    {PageFormat::kDeflate, "deflate", Decoder::kOwn},
    {PageFormat::kOldDeflate, "deflate", Decoder::kOwn},
    {PageFormat::kPackBits, "PackBits", Decoder::kOwn},
    {PageFormat::kZstd, "zstd", Decoder::kOwn},
    {2, "CCITT RLE", Decoder::kLibtiff},
    {3, "CCITT group 3", Decoder::kLibtiff},
    {4, "CCITT group 4", Decoder::kLibtiff},
    {PageFormat::kJpeg, "JPEG", Decoder::kLibtiff},
    {34887, "LERC", Decoder::kLibtiff},
    {34925, "LZMA", Decoder::kLibtiff},
    {PageFormat::kWebp, "WebP", Decoder::kLibtiff},
    {6, "old-style JPEG", Decoder::kNone},
    {32909, "PixarLog", Decoder::kNone},
    {33003, "JPEG 2000", Decoder::kNone},
    {33004, "JPEG 2000", Decoder::kNone},
    {33005, "JPEG 2000", Decoder::kNone},
    {34712, "JPEG 2000", Decoder::kNone},
    {34661, "JBIG", Decoder::kNone},
    {34676, "SGI LogLuv", Decoder::kNone},
    {34933, "PNG", Decoder::kNone},
    {22610, "JPEG XR", Decoder::kNone},
    {34934, "JPEG XR", Decoder::kNone},
    {50002, "JPEG XL", Decoder::kNone},
    {52546, "JPEG XL", Decoder::kNone},
});

Scheme SchemeOf(int64_t compression) {
  const auto* found = std::ranges::find(kSchemes, compression, &Scheme::compression);
  return found != kSchemes.end() ? *found : Scheme{compression, "unknown", Decoder::kNone};
}

// LZW copies short strings as this many bytes, so its output needs that much room after it.
constexpr size_t kLzwCopyBytes = 16;

// Each new code stands for the previous string and the byte after it. Those bytes are already in
// the output, so the table only points there, and decoding a code is one copy.
absl::Status ExpandLzw(std::span<const std::byte> in, std::span<std::byte> out) {
  constexpr uint32_t kClear = 256;
  constexpr uint32_t kEnd = 257;
  constexpr uint32_t kCodes = 4096;
  static constexpr auto kLiterals = [] {
    std::array<std::byte, kClear + kLzwCopyBytes> bytes{};
    for (size_t value = 0; value < kClear; ++value) bytes[value] = static_cast<std::byte>(value);
    return bytes;
  }();
  std::array<const std::byte*, kCodes> starts;  // NOLINT(*-member-init): `next` guards both.
  std::array<uint16_t, kCodes> lengths;         // NOLINT(*-member-init)
  for (uint32_t code = 0; code < kClear; ++code) {
    starts[code] = &kLiterals[code];
    lengths[code] = 1;
  }
  BitReader bits(in);
  uint32_t next = kEnd + 1;
  int width = 9;
  size_t previous = 0;  // The length of the last string; 0 at the start of a table.
  std::byte* const end = out.data() + out.size();
  for (std::byte* to = out.data(); to < end;) {
    const uint32_t code = bits.Read(width);
    if (code == kClear) {
      next = kEnd + 1;
      width = 9;
      previous = 0;
      continue;
    }
    if (previous != 0 && next < kCodes) {
      starts[next] = to - previous;
      lengths[next++] = static_cast<uint16_t>(previous + 1);
      if (next + 1 == 1U << width && width < 12) ++width;  // TIFF widens one code early.
    }
    if (code == kEnd || code >= next) return BadStream("LZW");
    const std::byte* from = starts[code];
    previous = std::min<size_t>(lengths[code], end - to);
    if (previous <= kLzwCopyBytes) [[likely]] {
      std::memmove(to, from, kLzwCopyBytes);
    } else {
      std::memmove(to, from, previous);
    }
    to[previous - 1] = from[previous - 1];  // The newest code ends with its own first byte.
    to += previous;
  }
  return bits.has_overrun() ? BadStream("LZW") : absl::OkStatus();
}

// Before TIFF 5, codes were packed from the lowest bit up.
bool IsOldLzw(std::span<const std::byte> in) {
  return in.size() >= 2 && in[0] == std::byte{0} && (in[1] & std::byte{1}) != std::byte{0};
}

absl::Status ExpandPackBits(std::span<const std::byte> in, std::span<std::byte> out) {
  while (!out.empty()) {
    if (in.size() < 2) return BadStream("PackBits");
    const int header = static_cast<uint8_t>(in[0]);
    in = in.subspan(1);
    if (header == 128) continue;
    const bool is_run = header > 128;
    const size_t count = std::min<size_t>(is_run ? 257 - header : header + 1, out.size());
    if (is_run) {
      std::fill_n(out.begin(), count, in[0]);
    } else {
      if (in.size() < count) return BadStream("PackBits");
      std::copy_n(in.begin(), count, out.begin());
    }
    in = in.subspan(is_run ? 1 : count);
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

codec::Bytes WithBitsReversed(std::span<const std::byte> in) {
  const std::shared_ptr<std::byte> buffer = PooledBuffer(std::ssize(in));
  std::ranges::transform(in, buffer.get(), [](std::byte byte) {
    byte = byte >> 4 | byte << 4;
    byte = (byte >> 2 & std::byte{0x33}) | (byte & std::byte{0x33}) << 2;
    return (byte >> 1 & std::byte{0x55}) | (byte & std::byte{0x55}) << 1;
  });
  return {{buffer.get(), in.size()}, buffer};
}

// It may give more rows than were asked for, or too few.
absl::StatusOr<codec::Bytes> ExpandSome(const PageFormat& page, codec::Bytes stored, int64_t rows) {
  if (page.compression == PageFormat::kUncompressed) return stored;
  if (page.compression == PageFormat::kDeflate || page.compression == PageFormat::kOldDeflate ||
      page.compression == PageFormat::kZstd) {
    const codec::Codec codec =
        page.compression == PageFormat::kZstd ? codec::Zstd() : codec::Zlib();
    return format::About(SchemeOf(page.compression).name,
                         codec.decode(stored, page.tile_height * page.row_bytes()));
  }
  const bool is_lzw = page.compression == PageFormat::kLzw && !IsOldLzw(stored.data);
  const bool is_own = is_lzw || page.compression == PageFormat::kPackBits;
  if (!is_own && page.is_tiled) rows = page.tile_height;
  const int64_t size = rows * page.row_bytes();
  const std::shared_ptr<std::byte> buffer = PooledBuffer(size + int64_t{kLzwCopyBytes});
  const std::span<std::byte> out(buffer.get(), size);
  if (is_own) {
    TENFOLD_RETURN_IF_ERROR(is_lzw ? ExpandLzw(stored.data, out)
                                   : ExpandPackBits(stored.data, out));
  } else {
    TENFOLD_RETURN_IF_ERROR(format::About(SchemeOf(page.compression).name,
                                          ExpandWithLibtiff(page, stored.data, rows, out)));
  }
  return codec::Bytes{out, buffer};
}

}  // namespace

absl::Status CheckTiffCompression(int64_t compression) {
  const Scheme scheme = SchemeOf(compression);
  if (scheme.decoder == Decoder::kOwn ||
      (scheme.decoder == Decoder::kLibtiff && LibtiffDecodes(compression))) {
    return absl::OkStatus();
  }
  return format::Unsupported(
      absl::StrCat("the TIFF compression ", compression, " (", scheme.name, ")"));
}

absl::StatusOr<codec::Bytes> ExpandTile(const PageFormat& page, codec::Bytes stored, int64_t rows) {
  if (page.reverses_bits) stored = WithBitsReversed(stored.data);
  TENFOLD_ASSIGN_OR_RETURN(codec::Bytes plain, ExpandSome(page, std::move(stored), rows));
  const int64_t size = rows * page.row_bytes();
  if (std::ssize(plain.data) < size) {
    return absl::DataLossError(
        absl::StrCat("it decodes to ", plain.data.size(), " bytes, not ", size));
  }
  plain.data = plain.data.first(size);
  return plain;
}

int64_t ExpandingBytes(const PageFormat& page) {
  if (page.compression == PageFormat::kUncompressed) return 0;
  if (SchemeOf(page.compression).decoder == Decoder::kOwn) return 256 << 10;
  // Copies of the stream and of the tile, or a progressive JPEG's coefficients.
  return 4 * page.tile_height * page.row_bytes() + (1 << 20);
}

}  // namespace tenfold::image
