// The loops of elementwise kernels: plain ones, which the compiler vectorizes for each target, and
// ones over Highway's vectors of doubles.
#if defined(TENFOLD_SIMD_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_SIMD_MAP_INL_H
#undef TENFOLD_SIMD_MAP_INL_H
#else
#define TENFOLD_SIMD_MAP_INL_H
#endif

#include "hwy/highway.h"
#include "tenfold/core/simd/lookahead.h"
#include "tenfold/core/simd/math-inl.h"
#include "tenfold/core/simd/repeated.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
HWY_INLINE T LoadElement(const std::byte* line, int64_t column) {
  T value;
  std::memcpy(&value, line + column * int64_t{sizeof(T)}, sizeof(T));
  return value;
}

// Stores Kernel::Of(a, b, lost) for each element, and returns whether `lost` stayed 0. A kernel of
// one operand is given it twice.
template <typename In, typename Kernel>
HWY_NOINLINE bool MapElements(const Tile a, const Tile b, const StagedTile& out) {
  using Lost = hwy::UnsignedFromSize<sizeof(In)>;
  Lost lost = 0;
  using Out = decltype(Kernel::Of(In(), In(), lost));
  constexpr int64_t kStretch = kRepeatedBytes / sizeof(In);
  const int64_t length = out.tile.length;
  Lookahead& lookahead = Lookahead::OfThisThread();
  const int64_t a_step = ColumnStep(a, out) * int64_t{sizeof(In)};
  const int64_t b_step = ColumnStep(b, out) * int64_t{sizeof(In)};
  const Prefetcher start = lookahead.StartPass(a_step != 0 ? a : b, sizeof(In));
  Prefetcher prefetcher = start;
  for (int64_t line = 0; line < out.tile.lines; ++line) {
    for (int64_t column = 0; column < length; column += kStretch) {
      prefetcher.Advance<kStretch * sizeof(In)>();
      const std::byte* first = a.data + line * a.pitch + column * a_step;
      const std::byte* second = b.data + line * b.pitch + column * b_step;
      Out* __restrict results = out.Line<Out>(line) + column;
      const int64_t count = std::min(kStretch, length - column);
#pragma GCC ivdep
      for (int64_t i = 0; i < count; ++i) {
        results[i] = Kernel::Of(LoadElement<In>(first, i), LoadElement<In>(second, i), lost);
      }
    }
  }
  lookahead.EndPass(Prefetcher(prefetcher));
  return lost == 0;
}

using Doubles = hn::ScalableTag<double>;
using DoubleVector = hn::Vec<Doubles>;

HWY_INLINE DoubleVector Splat(double value) { return hn::Set(Doubles(), value); }
HWY_INLINE auto BitsOf(DoubleVector v) { return hn::BitCast(hn::RebindToUnsigned<Doubles>(), v); }

// Adding 2^52 leaves a small integer in the low bits.
HWY_INLINE DoubleVector PowerOfTwo(DoubleVector exponent) {
  return hn::BitCast(Doubles(), hn::ShiftLeft<52>(BitsOf(hn::Add(exponent, Splat(0x1p52 + 1023)))));
}

// Stores kOf(a, b), a vector of `Out`. The last one of a line steps back to stay inside it.
template <typename Out, auto kOf, typename In = double>
HWY_NOINLINE void MapDoubles(const Tile a, const Tile b, const StagedTile& out) {
  constexpr int64_t kLanes = hn::MaxLanes(Doubles());
  const hn::Rebind<In, Doubles> d_in;
  const int64_t length = out.tile.length;
  const int64_t a_step = ColumnStep(a, out);
  const int64_t b_step = ColumnStep(b, out);
  for (int64_t line = 0; line < out.tile.lines; ++line) {
    const auto* first = reinterpret_cast<const In*>(a.data + line * a.pitch);
    const auto* second = reinterpret_cast<const In*>(b.data + line * b.pitch);
    Out* results = out.Line<Out>(line);
    for (int64_t slot = 0; slot < length; slot += kLanes) {
      const int64_t i = std::min(slot, std::max<int64_t>(length - kLanes, 0));
      hn::StoreU(kOf(Widen(Doubles(), hn::LoadU(d_in, first + i * a_step)),
                     Widen(Doubles(), hn::LoadU(d_in, second + i * b_step))),
                 hn::Rebind<Out, Doubles>(), results + i);
    }
  }
}

}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
