#include "tenfold/core/image/fits_codecs.h"

#include <algorithm>
#include <bit>

#include "tenfold/core/image/bit_reader.h"

namespace tenfold::image {
namespace {

// One Rice code: the high part in unary, as zeros and then a one, and `split` low bits.
[[gnu::always_inline]] inline uint32_t ReadRiceCode(BitReader& bits, int split) {
  uint32_t high = 0;
  uint64_t word = bits.Peek();
  while (word >> 32 == 0) [[unlikely]] {
    if (bits.has_overrun()) return 0;
    high += 32;
    bits.Skip(32);
    word = bits.Peek();
  }
  // At most 31 zeros, the one and 24 low bits, so Peek has given them all.
  const int zeros = std::countl_zero(word);
  const int length = zeros + 1 + split;
  bits.Skip(length);
  return ((high + zeros - 1) << split) + static_cast<uint32_t>(word >> (64 - length));
}

// Each code's place depends on the one before, so it pays to take two from one Peek if they fit.
template <typename ToPixel>
void ReadRiceCodes(BitReader& bits, int split, std::span<int32_t> pixels, const ToPixel& to_pixel) {
  const auto code = [split](uint64_t word, int zeros) {
    return (static_cast<uint32_t>(zeros - 1) << split) +
           static_cast<uint32_t>(word >> (63 - zeros - split));
  };
  for (size_t i = 0; i < pixels.size();) {
    const uint64_t word = bits.Peek();
    const int zeros = std::countl_zero(word | 1);
    const uint64_t rest = word << (split + 1) << zeros;
    const int more_zeros = std::countl_zero(rest | 1);
    const int length = zeros + more_zeros + 2 * (split + 1);
    if (length <= BitReader::kPeekedBits && i + 1 < pixels.size()) [[likely]] {
      bits.Skip(length);
      pixels[i++] = to_pixel(code(word, zeros));
      pixels[i++] = to_pixel(code(rest, more_zeros));
    } else {
      pixels[i++] = to_pixel(ReadRiceCode(bits, split));
    }
  }
}

// After the first pixel come the steps between pixels, with their signs in the lowest bit. Each
// block of steps starts with a header: 0 if all are zero, `kRaw` if they are not coded, and else
// one more than where its codes are split.
template <typename Pixel, int kHeaderBits, uint32_t kRaw>
absl::Status ExpandRiceOf(std::span<const std::byte> in, size_t block, std::span<int32_t> out) {
  constexpr int kPixelBits = 8 * sizeof(Pixel);
  BitReader bits(in);
  uint32_t last = bits.Read(kPixelBits);
  const auto after = [&](uint32_t code) -> int32_t {
    last += (code >> 1) ^ (0 - (code & 1));
    return static_cast<Pixel>(last);
  };
  while (!out.empty()) {
    const std::span<int32_t> pixels = out.first(std::min(block, out.size()));
    const uint32_t header = bits.Read(kHeaderBits);
    if (header == 0) {
      std::ranges::fill(pixels, after(0));
    } else if (header == kRaw) {
      for (int32_t& pixel : pixels) pixel = after(bits.Read(kPixelBits));
    } else if (header < kRaw) {
      ReadRiceCodes(bits, static_cast<int>(header) - 1, pixels, after);
    }
    if (header > kRaw || bits.has_overrun()) return BadStream("Rice");
    out = out.subspan(pixels.size());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ExpandRice(std::span<const std::byte> in, int64_t pixel_bytes, int64_t block,
                        std::span<int32_t> out) {
  if (pixel_bytes == 1) return ExpandRiceOf<uint8_t, 3, 7>(in, block, out);
  if (pixel_bytes == 2) return ExpandRiceOf<int16_t, 4, 15>(in, block, out);
  return ExpandRiceOf<int32_t, 5, 26>(in, block, out);
}

// IRAF's line lists are programs of 16-bit words, each an opcode and 12 bits of data. They write
// runs of zeros and of a current value, and what they leave unwritten is zero.
absl::Status ExpandPlio(std::span<const std::byte> in, std::span<int32_t> out) {
  enum Opcode : uint8_t {
    kZeros,
    kSet,
    kAdd,
    kSubtract,
    kRun,
    kZerosThenOne,
    kAddOne,
    kSubtractOne
  };
  const size_t words = in.size() / 2;
  const auto word = [&](size_t at) -> uint32_t {
    return at < words ? BitReader(in.subspan(2 * at, 2)).Read(16) : 0;
  };
  // The old form of header has just the length, as a positive third word.
  const bool is_old = static_cast<int16_t>(word(2)) > 0;
  const size_t length = is_old ? word(2) : (word(4) << 15) + word(3);
  size_t at = is_old ? 3 : word(1);
  if (at < 3 || at > length || length > words) return BadStream("PLIO");

  std::ranges::fill(out, 0);
  uint32_t value = 1;
  for (size_t done = 0; at < length && done < out.size(); ++at) {
    const uint32_t opcode = word(at) >> 12;
    const uint32_t data = word(at) & 0xfff;
    size_t zeros = 0;
    size_t values = 0;
    if (opcode > kSubtractOne) return BadStream("PLIO");
    if (opcode == kSet) value = (word(++at) << 12) + data;
    if (opcode == kAdd || opcode == kAddOne) value += data;
    if (opcode == kSubtract || opcode == kSubtractOne) value -= data;
    if (opcode == kZeros) zeros = data;
    if (opcode == kRun) values = data;
    if (opcode == kAddOne || opcode == kSubtractOne) values = 1;
    if (opcode == kZerosThenOne && data > 0) {
      zeros = data - 1;
      values = 1;
    }
    done = std::min(done + zeros, out.size());
    values = std::min(values, out.size() - done);
    std::ranges::fill(out.subspan(done, values), static_cast<int32_t>(value));
    done += values;
  }
  return absl::OkStatus();
}

}  // namespace tenfold::image
