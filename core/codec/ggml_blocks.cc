// Every type stores small integers, its codes, and a value is `scale * code - offset`. So a block
// is decoded in two steps: its bit fields are unpacked to one byte for each code, in loops that the
// compiler vectorizes, and then each group of codes is scaled.
#include "tenfold/core/codec/ggml_blocks.h"

#include <array>
#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/ggml_blocks.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::codec::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using In = const uint8_t* HWY_RESTRICT;
using Out = uint8_t* HWY_RESTRICT;
using Levels = std::array<int8_t, 16>;

constexpr Levels kNonlinearLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};
// The 4-bit floats of OCP's microscaling formats, doubled.
constexpr Levels kDoubledE2m1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

HWY_INLINE float HalfAt(In at) {
  const uint32_t bits = at[0] | at[1] << 8;
  const uint32_t magnitude = bits & 0x7fff;
  const uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  const uint32_t wide = magnitude < 0x400
                            ? std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
                            : (magnitude << 13) + (rebias << 23);
  return std::bit_cast<float>(wide | (bits & 0x8000) << 16);
}

// Writes the values of the group of codes that starts at `first`.
template <size_t kCount>
HWY_INLINE void Scale(const int8_t* codes, size_t first, float scale, float offset, Out out) {
  const hn::CappedTag<float, 16> floats;
  const hn::Rebind<int32_t, decltype(floats)> words;
  const hn::Rebind<int8_t, decltype(floats)> bytes;
  HWY_UNROLL(4)
  for (size_t i = 0; i < kCount; i += hn::Lanes(floats)) {
    const auto code =
        hn::ConvertTo(floats, hn::PromoteTo(words, hn::LoadU(bytes, codes + first + i)));
    const auto value = hn::Sub(hn::Mul(hn::Set(floats, scale), code), hn::Set(floats, offset));
#if HWY_TARGET == HWY_SCALAR
    const float lane = hn::GetLane(value);
    std::memcpy(out + 4 * (first + i), &lane, 4);
#else
    const hn::Repartition<uint8_t, decltype(floats)> unaligned;
    hn::StoreU(hn::BitCast(unaligned, value), unaligned, out + 4 * (first + i));
#endif
  }
}

// `kBytes` bytes each hold 8 / kBits codes. All their lowest fields come first, then the next.
template <int kBits, size_t kBytes>
HWY_INLINE void Unpack(In in, int bias, int8_t* HWY_RESTRICT codes) {
  HWY_UNROLL(4)
  for (size_t field = 0; field < 8 / kBits; ++field) {
#pragma omp simd
    for (size_t i = 0; i < kBytes; ++i) {
      const auto code = static_cast<uint8_t>(in[i] >> (kBits * field) & ((1 << kBits) - 1));
      codes[field * kBytes + i] = static_cast<int8_t>(code - bias);
    }
  }
}

// Adds `weight` to each of 256 codes whose bit is set. Code i has bit i / 32 of byte i % 32.
HWY_INLINE void AddBitPlanes(In in, int8_t weight, int8_t* HWY_RESTRICT codes) {
  HWY_UNROLL(8)
  for (size_t plane = 0; plane < 8; ++plane) {
    const auto bit = static_cast<uint8_t>(1 << plane);
#pragma omp simd
    for (size_t i = 0; i < 32; ++i) {
      int8_t& code = codes[32 * plane + i];
      code = static_cast<int8_t>(code + (static_cast<uint8_t>(in[i] & bit) != 0 ? weight : 0));
    }
  }
}

// Adds 16 to each of 32 codes whose bit is set. Code i has bit i of the four bytes.
HWY_INLINE void AddFifthBits(In in, int8_t* HWY_RESTRICT codes) {
  std::array<uint8_t, 32> spread;
  for (size_t byte = 0; byte < 4; ++byte) {
    const uint64_t bits = (in[byte] * 0x0101010101010101U) & 0x8040201008040201U;
    std::memcpy(&spread[8 * byte], &bits, 8);
  }
#pragma omp simd
  for (size_t i = 0; i < 32; ++i) codes[i] = static_cast<int8_t>(codes[i] + (spread[i] ? 16 : 0));
}

// 16 bytes hold 32 indices of levels.
HWY_INLINE void LookUp(In in, const Levels& levels, int8_t* HWY_RESTRICT codes) {
  Unpack<4, 16>(in, 0, codes);
#if HWY_TARGET == HWY_SCALAR
  for (size_t i = 0; i < 32; ++i) codes[i] = levels[codes[i]];
#else
  const hn::Full128<int8_t> d;
  for (int8_t* half : {codes, codes + 16}) {
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, levels.data()), hn::LoadU(d, half)), d, half);
  }
#endif
}

// The types of 32 values and of 4 or 5 bits. Without a minimum, the codes are centred on 0.
template <int kBits, bool kHasMinimum>
HWY_INLINE void Plain(In in, int8_t* codes, Out out) {
  const size_t head = kHasMinimum ? 4 : 2;
  Unpack<4, 16>(in + head + (kBits == 5 ? 4 : 0), kHasMinimum ? 0 : 1 << (kBits - 1), codes);
  if constexpr (kBits == 5) AddFifthBits(in + head, codes);
  Scale<32>(codes, 0, HalfAt(in), kHasMinimum ? -HalfAt(in + 2) : 0, out);
}

HWY_INLINE void Q8(In in, int8_t* /*codes*/, Out out) {
  Scale<32>(reinterpret_cast<const int8_t*>(in + 2), 0, HalfAt(in), 0, out);
}

HWY_INLINE void Q2K(In in, int8_t* codes, Out out) {
  for (size_t half = 0; half < 2; ++half) Unpack<2, 32>(in + 16 + 32 * half, 0, codes + 128 * half);
  const float scale = HalfAt(in + 80);
  const float offset = HalfAt(in + 82);
  for (size_t group = 0; group < 16; ++group) {
    Scale<16>(codes, 16 * group, scale * static_cast<float>(in[group] & 15),
              offset * static_cast<float>(in[group] >> 4), out);
  }
}

HWY_INLINE void Q3K(In in, int8_t* codes, Out out) {
  for (size_t half = 0; half < 2; ++half) Unpack<2, 32>(in + 32 + 32 * half, 4, codes + 128 * half);
  AddBitPlanes(in, 4, codes);
  const float scale = HalfAt(in + 108);
  for (size_t group = 0; group < 16; ++group) {
    const int low = in[96 + group % 8] >> (group / 8 * 4) & 15;
    const int high = in[104 + group % 4] >> (group / 4 * 2) & 3;
    Scale<16>(codes, 16 * group, scale * static_cast<float>((low | high << 4) - 32), 0, out);
  }
}

// Q4_K and Q5_K. Twelve bytes hold a factor of 6 bits for the scale and the offset of each group:
// those of the first four groups are whole, and lend their top bits to the last four.
template <int kBits>
HWY_INLINE void Q45K(In in, int8_t* codes, Out out) {
  const uint8_t* nibbles = in + (kBits == 5 ? 48 : 16);
  for (size_t part = 0; part < 4; ++part) Unpack<4, 32>(nibbles + 32 * part, 0, codes + 64 * part);
  if constexpr (kBits == 5) AddBitPlanes(in + 16, 16, codes);
  const float scale = HalfAt(in);
  const float offset = HalfAt(in + 2);
  HWY_UNROLL(8)
  for (size_t group = 0; group < 8; ++group) {
    const uint8_t* at = in + 4 + group % 4;
    const int of_scale = group < 4 ? at[0] & 63 : (at[8] & 15) | (at[0] >> 6) << 4;
    const int of_offset = group < 4 ? at[4] & 63 : at[8] >> 4 | (at[4] >> 6) << 4;
    Scale<32>(codes, 32 * group, scale * static_cast<float>(of_scale),
              offset * static_cast<float>(of_offset), out);
  }
}

HWY_INLINE void Q6K(In in, int8_t* codes, Out out) {
  std::array<int8_t, 256> high;
  for (size_t half = 0; half < 2; ++half) {
    Unpack<4, 64>(in + 64 * half, 32, codes + 128 * half);
    Unpack<2, 32>(in + 128 + 32 * half, 0, &high[128 * half]);
  }
#pragma omp simd
  for (size_t i = 0; i < 256; ++i) codes[i] = static_cast<int8_t>(codes[i] + 16 * high[i]);
  const float scale = HalfAt(in + 208);
  for (size_t group = 0; group < 16; ++group) {
    const auto factor = static_cast<float>(static_cast<int8_t>(in[192 + group]));
    Scale<16>(codes, 16 * group, scale * factor, 0, out);
  }
}

HWY_INLINE void Iq4Nl(In in, int8_t* codes, Out out) {
  LookUp(in + 2, kNonlinearLevels, codes);
  Scale<32>(codes, 0, HalfAt(in), 0, out);
}

HWY_INLINE void Iq4Xs(In in, int8_t* codes, Out out) {
  const float scale = HalfAt(in);
  for (size_t group = 0; group < 8; ++group) {
    const int low = in[4 + group / 2] >> (group % 2 * 4) & 15;
    const int high = in[2 + group / 4] >> (group % 4 * 2) & 3;
    LookUp(in + 8 + 16 * group, kNonlinearLevels, codes + 32 * group);
    Scale<32>(codes, 32 * group, scale * static_cast<float>((low | high << 4) - 32), 0, out);
  }
}

// The scale is 2 to the power of its byte less 128. The least two are subnormal.
HWY_INLINE void Mxfp4(In in, int8_t* codes, Out out) {
  const uint32_t power = in[0];
  LookUp(in + 1, kDoubledE2m1, codes);
  Scale<32>(codes, 0, std::bit_cast<float>(power < 2 ? 1U << (21 + power) : (power - 1) << 23), 0,
            out);
}

// A byte is a fraction of 256, whose digits in base 3 are the codes.
template <size_t kBytes, size_t kDigits>
HWY_INLINE void UnpackTrits(In in, int8_t* HWY_RESTRICT codes) {
  uint8_t power = 1;
  for (size_t digit = 0; digit < kDigits; ++digit, power *= 3) {
#pragma omp simd
    for (size_t i = 0; i < kBytes; ++i) {
      const auto rest = static_cast<uint8_t>(in[i] * power);
      codes[digit * kBytes + i] = static_cast<int8_t>((rest * 3 >> 8) - 1);
    }
  }
}

HWY_INLINE void Tq1(In in, int8_t* codes, Out out) {
  UnpackTrits<32, 5>(in, codes);
  UnpackTrits<16, 5>(in + 32, codes + 160);
  UnpackTrits<4, 4>(in + 48, codes + 240);
  Scale<256>(codes, 0, HalfAt(in + 52), 0, out);
}

HWY_INLINE void Tq2(In in, int8_t* codes, Out out) {
  for (size_t half = 0; half < 2; ++half) Unpack<2, 32>(in + 32 * half, 1, codes + 128 * half);
  Scale<256>(codes, 0, HalfAt(in + 64), 0, out);
}

template <int64_t kValues, int64_t kBytes, auto kDecodeBlock>
void DecodeBlocks(const std::byte* blocks, int64_t count, std::byte* out) {
  alignas(64) std::array<int8_t, kValues> codes;
  for (int64_t block = 0; block < count; ++block) {
    kDecodeBlock(reinterpret_cast<const uint8_t*>(blocks) + block * kBytes, codes.data(),
                 reinterpret_cast<uint8_t*>(out) + block * kValues * 4);
  }
}

template <int64_t kValues, int64_t kBytes, auto kDecodeBlock>
constexpr BlockFormat Format(std::string_view name) {
  return {name, kValues, kBytes, DecodeBlocks<kValues, kBytes, kDecodeBlock>};
}

const BlockFormat* FindBlocks(const char* name, size_t length) {
  static constexpr std::array kFormats = {Format<32, 18, Plain<4, false>>("Q4_0"),
                                          Format<32, 20, Plain<4, true>>("Q4_1"),
                                          Format<32, 22, Plain<5, false>>("Q5_0"),
                                          Format<32, 24, Plain<5, true>>("Q5_1"),
                                          Format<32, 34, Q8>("Q8_0"),
                                          Format<256, 84, Q2K>("Q2_K"),
                                          Format<256, 110, Q3K>("Q3_K"),
                                          Format<256, 144, Q45K<4>>("Q4_K"),
                                          Format<256, 176, Q45K<5>>("Q5_K"),
                                          Format<256, 210, Q6K>("Q6_K"),
                                          Format<32, 18, Iq4Nl>("IQ4_NL"),
                                          Format<256, 136, Iq4Xs>("IQ4_XS"),
                                          Format<256, 54, Tq1>("TQ1_0"),
                                          Format<256, 66, Tq2>("TQ2_0"),
                                          Format<32, 17, Mxfp4>("MXFP4")};
  for (const BlockFormat& format : kFormats) {
    if (format.name == std::string_view(name, length)) return &format;
  }
  return nullptr;
}

}  // namespace
}  // namespace tenfold::codec::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::codec {

HWY_EXPORT(FindBlocks);

const BlockFormat* GgmlBlocks(std::string_view name) {
  return HWY_DYNAMIC_DISPATCH(FindBlocks)(name.data(), name.size());
}

}  // namespace tenfold::codec
#endif
