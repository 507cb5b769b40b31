#include "tenfold/core/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/transpose.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR
// For lines that start every `kPitch` elements.
template <typename T, int kPitch>
HWY_INLINE void Deinterleave(const Tile& source, int64_t line, std::byte* out, int64_t out_pitch,
                             Prefetcher& prefetcher) {
  const hn::ScalableTag<T> d;
  const T* lines = reinterpret_cast<const T*>(source.data) + line * kPitch;
  std::array<hn::Vec<decltype(d)>, kPitch> columns;
  prefetcher.Advance<sizeof(columns)>();
  if constexpr (kPitch == 2) {
    hn::LoadInterleaved2(d, lines, columns[0], columns[1]);
  } else if constexpr (kPitch == 3) {
    hn::LoadInterleaved3(d, lines, columns[0], columns[1], columns[2]);
  } else {
    hn::LoadInterleaved4(d, lines, columns[0], columns[1], columns[2], columns[3]);
  }
  HWY_UNROLL(4)
  for (int c = 0; c < kPitch; ++c) {
    if (c >= source.length) break;
    hn::StoreU(columns[c], d, reinterpret_cast<T*>(out + c * out_pitch) + line);
  }
}

// A vector whose 16-byte blocks lie `step` bytes apart.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const std::byte* first, [[maybe_unused]] int64_t step) {
  constexpr int64_t kBlocks = sizeof(hn::Vec<D>) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(first));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, first + kBlocks / 2 * step, step),
                       LoadBlocks(half, first, step));
  }
}

// log2(n) perfect shuffles of n blocks transpose them, and each block of a vector has a square of
// its own. Loads may run past the end of a line that is shorter than a block.
template <typename T>
HWY_INLINE void TransposeSquares(const Tile& source, int64_t line, std::byte* out,
                                 int64_t out_pitch, Prefetcher& prefetcher) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kSide = 16 / sizeof(T);
  const int64_t last_column = std::max<int64_t>(source.length - kSide, 0);
  for (int64_t next = 0; next < source.length; next += kSide) {
    const int64_t column = std::min(next, last_column);
    std::array<hn::Vec<decltype(d)>, kSide> square;
    prefetcher.Advance<sizeof(square)>();
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) {
      square[i] = LoadBlocks(d, source.data + (line + i) * source.pitch + column * sizeof(T),
                             kSide * source.pitch);
    }
    HWY_UNROLL(4)
    for (int64_t round = 1; round < kSide; round *= 2) {
      const auto before = square;
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kSide / 2; ++i) {
        square[2 * i] = hn::InterleaveLower(d, before[i], before[i + kSide / 2]);
        square[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kSide / 2]);
      }
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) {
      if (column + i >= source.length) break;
      hn::StoreU(square[i], d, reinterpret_cast<T*>(out + (column + i) * out_pitch) + line);
    }
  }
}

// Moves a vector of lines at a time, with loads of `loaded` elements from each, and returns how
// many lines it has done. It leaves those whose loads would pass the source's end.
template <typename T, auto kMove>
HWY_INLINE int64_t MoveLines(const Tile source, int64_t loaded, std::byte* out, int64_t out_pitch,
                             Prefetcher& prefetcher) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  const int64_t overrun = (loaded - source.length) * int64_t{sizeof(T)};
  const int64_t lines = source.pitch > 0 ? source.lines - CeilDiv(overrun, source.pitch)
                        : overrun == 0   ? source.lines
                                         : 0;
  if (lines < kLanes) return 0;
  for (int64_t line = 0; line < lines; line += kLanes) {
    kMove(source, std::min(line, lines - kLanes), out, out_pitch, prefetcher);
  }
  return lines;
}
#endif

template <typename T>
HWY_NOINLINE Prefetcher TransposeAs(const Tile source, std::byte* out, int64_t out_pitch,
                                    Prefetcher prefetcher) {
  int64_t line = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) <= 8) {
    const int64_t pitch = source.pitch / int64_t{sizeof(T)};
    const int64_t squares = std::max<int64_t>(source.length, 16 / sizeof(T));
    line = pitch < std::max<int64_t>(source.length, 2) || pitch > 4
               ? MoveLines<T, TransposeSquares<T>>(source, squares, out, out_pitch, prefetcher)
           : pitch == 2 ? MoveLines<T, Deinterleave<T, 2>>(source, 2, out, out_pitch, prefetcher)
           : pitch == 3 ? MoveLines<T, Deinterleave<T, 3>>(source, 3, out, out_pitch, prefetcher)
                        : MoveLines<T, Deinterleave<T, 4>>(source, 4, out, out_pitch, prefetcher);
  }
#endif
  for (; line < source.lines; ++line) {
    for (int64_t column = 0; column < source.length; ++column) {
      reinterpret_cast<T*>(out + column * out_pitch)[line] = source.Cell<T>(line, column);
    }
  }
  return Prefetcher(prefetcher);  // A copy lets the working one stay in registers.
}

Prefetcher TransposeKernel(const Tile& source, int64_t size, std::byte* out, int64_t out_pitch,
                           const Prefetcher& prefetcher) {
  if (size == 1) return TransposeAs<uint8_t>(source, out, out_pitch, prefetcher);
  if (size == 2) return TransposeAs<uint16_t>(source, out, out_pitch, prefetcher);
  if (size == 4) return TransposeAs<uint32_t>(source, out, out_pitch, prefetcher);
  if (size == 8) return TransposeAs<uint64_t>(source, out, out_pitch, prefetcher);
  return TransposeAs<std::array<uint64_t, 2>>(source, out, out_pitch, prefetcher);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(TransposeKernel);

void Transpose(const Tile& source, int64_t element_size, std::byte* out, int64_t out_pitch) {
  Lookahead& lookahead = Lookahead::OfThisThread();
  lookahead.EndPass(HWY_DYNAMIC_DISPATCH(TransposeKernel)(
      source, element_size, out, out_pitch, lookahead.StartPass(source, element_size)));
}

// A line is the only column of a matrix that has a line for each of its elements.
void CloseGaps(const Tile& source, int64_t step, int64_t element_size, std::byte* out,
               int64_t out_pitch) {
  Lookahead& lookahead = Lookahead::OfThisThread();
  Prefetcher prefetcher = lookahead.StartPass(source, step);
  for (int64_t line = 0; line < source.lines; ++line) {
    const Tile column = {source.data + line * source.pitch, step, source.length, 1};
    prefetcher = HWY_DYNAMIC_DISPATCH(TransposeKernel)(column, element_size, out + line * out_pitch,
                                                       0, prefetcher);
  }
  lookahead.EndPass(prefetcher);
}

}  // namespace tenfold::simd
#endif
