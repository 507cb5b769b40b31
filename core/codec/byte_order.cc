#include "tenfold/core/codec/byte_order.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/byte_order.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::codec::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The compiler makes a byte shuffle of this. Highway 1.0 has no op for it.
template <typename Word>
void SwapWords(const uint8_t* in, int64_t count, uint8_t* out) {
  using Unaligned __attribute__((aligned(1), may_alias)) = Word;
  const auto* from = reinterpret_cast<const Unaligned*>(in);
  auto* to = reinterpret_cast<Unaligned*>(out);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (sizeof(Word) == 2) to[i] = __builtin_bswap16(from[i]);
    if constexpr (sizeof(Word) == 4) to[i] = __builtin_bswap32(from[i]);
    if constexpr (sizeof(Word) == 8) to[i] = __builtin_bswap64(from[i]);
  }
}

void SwapKernel(const uint8_t* in, int64_t size, int64_t word_bytes, uint8_t* out) {
  if (word_bytes == 2) SwapWords<uint16_t>(in, size / 2, out);
  if (word_bytes == 4) SwapWords<uint32_t>(in, size / 4, out);
  if (word_bytes == 8) SwapWords<uint64_t>(in, size / 8, out);
}

// `pattern` repeats every eight bytes.
void XorKernel(uint8_t* bytes, int64_t size, uint64_t pattern) {
  using Unaligned __attribute__((aligned(1), may_alias)) = uint64_t;
  auto* words = reinterpret_cast<Unaligned*>(bytes);
#pragma omp simd
  for (int64_t i = 0; i < size / 8; ++i) words[i] ^= pattern;
  for (int64_t at = size / 8 * 8; at < size; ++at) bytes[at] ^= pattern >> at % 8 * 8 & 0xff;
}

// Returns how many of the `count` elements it has done.
int64_t UnshuffleKernel(const uint8_t* in, int64_t count, int64_t element_bytes, uint8_t* out) {
  const hn::ScalableTag<uint8_t> d8;
  const hn::ScalableTag<uint16_t> d16;
  const hn::Rebind<uint8_t, decltype(d16)> half;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d8));
  const auto pairs = static_cast<int64_t>(hn::Lanes(d16));
  int64_t i = 0;
  if (element_bytes == 2) {
    for (; i + lanes <= count; i += lanes) {
      hn::StoreInterleaved2(hn::LoadU(d8, in + i), hn::LoadU(d8, in + count + i), d8, out + 2 * i);
    }
  } else if (element_bytes == 4) {
    for (; i + lanes <= count; i += lanes) {
      hn::StoreInterleaved4(hn::LoadU(d8, in + i), hn::LoadU(d8, in + count + i),
                            hn::LoadU(d8, in + 2 * count + i), hn::LoadU(d8, in + 3 * count + i),
                            d8, out + 4 * i);
    }
  } else if (element_bytes == 8) {
    for (; i + pairs <= count; i += pairs) {
      hn::Vec<decltype(d16)> words[4];
      HWY_UNROLL(4)
      for (int64_t k = 0; k < 4; ++k) {
        const uint8_t* low = in + 2 * k * count + i;
        words[k] = hn::Or(hn::PromoteTo(d16, hn::LoadU(half, low)),
                          hn::ShiftLeft<8>(hn::PromoteTo(d16, hn::LoadU(half, low + count))));
      }
      hn::StoreInterleaved4(words[0], words[1], words[2], words[3], d16,
                            reinterpret_cast<uint16_t*>(out + 8 * i));
    }
  }
  return i;
}

}  // namespace
}  // namespace tenfold::codec::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::codec {

HWY_EXPORT(SwapKernel);
HWY_EXPORT(XorKernel);
HWY_EXPORT(UnshuffleKernel);

void SwapBytes(std::span<const std::byte> in, int64_t word_bytes, std::byte* out) {
  if (word_bytes == 1 && in.data() != out) std::ranges::copy(in, out);
  HWY_DYNAMIC_DISPATCH(SwapKernel)(reinterpret_cast<const uint8_t*>(in.data()), std::ssize(in),
                                   word_bytes, reinterpret_cast<uint8_t*>(out));
}

void FlipSigns(std::span<std::byte> words, int64_t word_bytes) {
  uint64_t signs = 0;
  for (int64_t end = word_bytes; end <= 8; end += word_bytes) signs |= uint64_t{1} << (8 * end - 1);
  auto* bytes = reinterpret_cast<uint8_t*>(words.data());
  HWY_DYNAMIC_DISPATCH(XorKernel)(bytes, std::ssize(words), signs);
}

void Unshuffle(std::span<const std::byte> in, int64_t element_bytes, std::byte* out) {
  const int64_t count = std::ssize(in) / element_bytes;
  int64_t i =
      HWY_DYNAMIC_DISPATCH(UnshuffleKernel)(reinterpret_cast<const uint8_t*>(in.data()), count,
                                            element_bytes, reinterpret_cast<uint8_t*>(out));
  for (; i < count; ++i) {
    for (int64_t k = 0; k < element_bytes; ++k) out[i * element_bytes + k] = in[k * count + i];
  }
  std::ranges::copy(in.subspan(count * element_bytes), out + count * element_bytes);
}

}  // namespace tenfold::codec
#endif
