#include "tenfold/core/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/transpose.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR
// These two use 128-bit vectors, within which every target shuffles quickly, and return how many of
// the source's lines they have done.

template <typename T, int kLength>
HWY_INLINE int64_t Deinterleave(const Tile source, std::byte* out, int64_t out_pitch,
                                Prefetcher& prefetcher) {
  const hn::Full128<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  int64_t line = 0;
  for (; line + kLanes <= source.lines; line += kLanes) {
    prefetcher.Advance<16 * kLength>();
    const T* lines = reinterpret_cast<const T*>(source.data) + line * kLength;
    std::array<hn::Vec<decltype(d)>, kLength> columns;
    if constexpr (kLength == 2) {
      hn::LoadInterleaved2(d, lines, columns[0], columns[1]);
    } else if constexpr (kLength == 3) {
      hn::LoadInterleaved3(d, lines, columns[0], columns[1], columns[2]);
    } else {
      hn::LoadInterleaved4(d, lines, columns[0], columns[1], columns[2], columns[3]);
    }
    HWY_UNROLL(4)
    for (int c = 0; c < kLength; ++c) {
      hn::StoreU(columns[c], d, reinterpret_cast<T*>(out + c * out_pitch) + line);
    }
  }
  return line;
}

// log2(n) perfect shuffles of n vectors transpose them. Loads may run past the end of a line.
template <typename T>
HWY_INLINE int64_t TransposeSquares(const Tile source, std::byte* out, int64_t out_pitch,
                                    Prefetcher& prefetcher) {
  const hn::Full128<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t overrun = (RoundUp(source.length, kLanes) - source.length) * int64_t{sizeof(T)};
  const int64_t safe_lines = overrun == 0       ? source.lines
                             : source.pitch > 0 ? source.lines - CeilDiv(overrun, source.pitch)
                                                : 0;

  int64_t line = 0;
  for (; line + kLanes <= safe_lines; line += kLanes) {
    for (int64_t column = 0; column < source.length; column += kLanes) {
      prefetcher.Advance<16 * kLanes>();
      std::array<hn::Vec<decltype(d)>, kLanes> square;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        const std::byte* piece = source.data + (line + i) * source.pitch + column * sizeof(T);

        square[i] = hn::LoadU(d, reinterpret_cast<const T*>(piece));
      }
      HWY_UNROLL(4)
      for (int64_t round = 1; round < kLanes; round *= 2) {
        const auto before = square;
        HWY_UNROLL(8)
        for (int64_t i = 0; i < kLanes / 2; ++i) {
          square[2 * i] = hn::InterleaveLower(d, before[i], before[i + kLanes / 2]);
          square[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kLanes / 2]);
        }
      }
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) {
        if (column + i >= source.length) break;
        hn::StoreU(square[i], d, reinterpret_cast<T*>(out + (column + i) * out_pitch) + line);
      }
    }
  }
  return line;
}
#endif

template <typename T>
void TransposeAs(const Tile source, std::byte* out, int64_t out_pitch) {
  int64_t line = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) <= 8) {
    Lookahead& lookahead = Lookahead::OfThisThread();
    const Prefetcher start = lookahead.StartPass(source, sizeof(T));
    Prefetcher prefetcher = start;
    const bool dense = source.pitch == source.length * int64_t{sizeof(T)};
    line = dense && source.length == 2   ? Deinterleave<T, 2>(source, out, out_pitch, prefetcher)
           : dense && source.length == 3 ? Deinterleave<T, 3>(source, out, out_pitch, prefetcher)
           : dense && source.length == 4 ? Deinterleave<T, 4>(source, out, out_pitch, prefetcher)
                                         : TransposeSquares<T>(source, out, out_pitch, prefetcher);
    lookahead.EndPass(prefetcher);
  }
#endif
  for (; line < source.lines; ++line) {
    for (int64_t column = 0; column < source.length; ++column) {
      reinterpret_cast<T*>(out + column * out_pitch)[line] = source.Cell<T>(line, column);
    }
  }
}

void TransposeKernel(const Tile& source, int64_t size, std::byte* out, int64_t out_pitch) {
  if (size == 1) return TransposeAs<uint8_t>(source, out, out_pitch);
  if (size == 2) return TransposeAs<uint16_t>(source, out, out_pitch);
  if (size == 4) return TransposeAs<uint32_t>(source, out, out_pitch);
  if (size == 8) return TransposeAs<uint64_t>(source, out, out_pitch);
  TransposeAs<std::array<uint64_t, 2>>(source, out, out_pitch);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(TransposeKernel);

void Transpose(const Tile& source, int64_t element_size, std::byte* out, int64_t out_pitch) {
  HWY_DYNAMIC_DISPATCH(TransposeKernel)(source, element_size, out, out_pitch);
}

}  // namespace tenfold::simd
#endif
