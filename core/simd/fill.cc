#include "tenfold/core/simd/fill.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/fill.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

// Bytes are handled in the upper half of 16-bit lanes, since byte lanes could not hold the counts.
template <typename In, bool kOnePattern>
struct Fill : LaneKernel<In, std::conditional_t<sizeof(In) == 1, int16_t, In>, 1> {
  using Base = typename Fill::LaneKernel;
  using typename Base::D;
  using typename Base::Fields;
  using typename Base::Lane;
  using typename Base::V;
  static constexpr int kChains = 1;
  static constexpr int kShift = 8 * (sizeof(Lane) - sizeof(In));

  // A BitPattern, biased so that a signed comparison does for the unsigned one.
  struct Matcher {
    HWY_INLINE explicit Matcher(const BitPattern& pattern)
        : keep(Lift(pattern.keep)),
          first(hn::Xor(Lift(pattern.first), hn::Set(D(), std::numeric_limits<Lane>::min()))),
          span(hn::Xor(Lift(pattern.span), hn::Set(D(), std::numeric_limits<Lane>::min()))) {}
    HWY_INLINE auto Misses(V bits) const {
      return hn::Gt(hn::Sub(hn::And(bits, keep), first), span);
    }
    V keep, first, span;
  };

  static HWY_INLINE V Lift(uint64_t bits) {
    return hn::Set(D(), static_cast<Lane>(bits << kShift));
  }

  Fill(const MissingElements& missing, uint64_t filler, const StagedTile& out)
      : only(kOnePattern ? missing.patterns[0] : BitPattern{}),
        filler(Lift(filler)),
        missing(missing),
        out(out) {}

  HWY_INLINE auto IsUnmasked(const typename Base::Step& step) const {
    const auto* line =
        reinterpret_cast<const uint8_t*>(missing.mask->data) + step.line * missing.mask->pitch;
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, D>(), line + step.column);
    const hn::Rebind<std::conditional_t<sizeof(Lane) == 2, int16_t, int32_t>, D> d_narrow;
    return hn::Eq(Widen(Base::d, hn::PromoteTo(d_narrow, bytes)), hn::Zero(Base::d));
  }

  HWY_INLINE void Add(Fields& count, typename Base::Input x,
                      const typename Base::Step& step) const {
    V bits = Widen(Base::d, x);
    if constexpr (kShift > 0) bits = hn::ShiftLeft<kShift>(bits);
    auto present = only.Misses(bits);
    if constexpr (!kOnePattern) {
      present = missing.mask != nullptr ? IsUnmasked(step) : hn::Eq(bits, bits);
      for (const BitPattern& pattern : missing.patterns) {
        present = hn::And(present, Matcher(pattern).Misses(bits));
      }
    }
    count[0] = hn::Sub(count[0], hn::VecFromMask(Base::d, present));
    const V filled = hn::IfThenElse(present, bits, filler);
    const typename Base::DIn d_in;
    In* destination = out.Line<In>(step.line) + step.column;
    if constexpr (kShift > 0) {
      hn::StoreU(hn::DemoteTo(d_in, hn::ShiftRight<kShift>(filled)), d_in, destination);
    } else {
      hn::StoreU(filled, d_in, destination);
    }
  }
  HWY_INLINE void Combine(Fields& count, const Fields& other) const {
    count[0] = hn::Add(count[0], other[0]);
  }

  Matcher only;
  V filler;
  MissingElements missing;
  StagedTile out;
};

template <typename In>
Tile RunFill(const Tile& tile, const MissingElements& missing, uint64_t filler, Buffer& buffer,
             Buffer& scratch, int64_t* counts) {
  const StagedTile out(tile, sizeof(In), buffer);
  const Summary<typename Fill<In, true>::Lane> present(tile, 1, scratch);
  if (missing.patterns.size() == 1 && missing.mask == nullptr) {
    Run(Fill<In, true>(missing, filler, out), tile, present);
  } else {
    Run(Fill<In, false>(missing, filler, out), tile, present);
  }
  std::copy_n(present[0], tile.groups(), counts);
  return out.tile;
}

template <typename Bits>
void Match(const Tile tile, std::span<const BitPattern> patterns, const StagedTile& out) {
  for (int64_t line = 0; line < tile.lines; ++line) {
    auto* __restrict matches = out.Line<uint8_t>(line);
    std::fill_n(matches, tile.length, 0);
    for (const BitPattern pattern : patterns) {
      const auto keep = static_cast<Bits>(pattern.keep);
      const auto first = static_cast<Bits>(pattern.first);
      const auto span = static_cast<Bits>(pattern.span);
#pragma omp simd
      for (int64_t i = 0; i < tile.length; ++i) {
        matches[i] |= static_cast<Bits>((tile.Cell<Bits>(line, i) & keep) - first) <= span ? 1 : 0;
      }
    }
  }
}

void MatchKernel(const Tile& tile, int64_t size, std::span<const BitPattern> patterns,
                 const StagedTile& out) {
  if (size == 1) return Match<uint8_t>(tile, patterns, out);
  if (size == 2) return Match<uint16_t>(tile, patterns, out);
  if (size == 4) return Match<uint32_t>(tile, patterns, out);
  Match<uint64_t>(tile, patterns, out);
}

Tile FillKernel(const Tile& tile, int64_t size, const MissingElements& missing, uint64_t filler,
                Buffer& buffer, Buffer& scratch, int64_t* counts) {
  if (size == 1) return RunFill<int8_t>(tile, missing, filler, buffer, scratch, counts);
  if (size == 2) return RunFill<int16_t>(tile, missing, filler, buffer, scratch, counts);
  if (size == 4) return RunFill<int32_t>(tile, missing, filler, buffer, scratch, counts);
  return RunFill<int64_t>(tile, missing, filler, buffer, scratch, counts);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(FillKernel);
HWY_EXPORT(MatchKernel);

void MatchPatterns(const Tile& tile, int64_t element_size, std::span<const BitPattern> patterns,
                   const StagedTile& out) {
  HWY_DYNAMIC_DISPATCH(MatchKernel)(tile, element_size, patterns, out);
}

Tile FillMissing(const Tile& tile, int64_t element_size, const MissingElements& missing,
                 uint64_t filler, Buffer& buffer, Buffer& scratch, int64_t* counts) {
  return HWY_DYNAMIC_DISPATCH(FillKernel)(tile, element_size, missing, filler, buffer, scratch,
                                          counts);
}

}  // namespace tenfold::simd
#endif
