// What the kernels that sum floats without rounding share: finding the range of a tile's bits, and
// cutting terms into slices whose sums are exact.
#if defined(TENFOLD_SIMD_LEVELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_SIMD_LEVELS_INL_H
#undef TENFOLD_SIMD_LEVELS_INL_H
#else
#define TENFOLD_SIMD_LEVELS_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "tenfold/core/simd/float_sum.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {

// Finds the largest and the smallest nonzero magnitude. Only their exponents matter, so it compares
// words of up to 32 bits, which every target does quickly. Lanes of uint16 stand for bfloat16.
template <class DFloat>
class RangeTracker {
 public:
  // GCC would not compile an implicit constructor for this target.
  RangeTracker() : largest_(hn::Zero(DWords())), smallest_(hn::Not(hn::Zero(DWords()))) {}

  HWY_INLINE void Add(hn::Vec<DFloat> x) {
    const auto magnitude =
        hn::And(hn::BitCast(DBits(), x), hn::Set(DBits(), std::numeric_limits<Bits>::max() >> 1));
    // Subtracting one turns a zero into the largest word.
    const auto below = hn::Sub(magnitude, hn::Set(DBits(), 1));
    largest_ = hn::Max(largest_, hn::BitCast(DWords(), magnitude));
    smallest_ = hn::Min(smallest_, hn::BitCast(DWords(), below));
  }

  HWY_INLINE void Add(const RangeTracker& other) {
    largest_ = hn::Max(largest_, other.largest_);
    smallest_ = hn::Min(smallest_, other.smallest_);
  }

  [[nodiscard]] BitRange range() const {
    constexpr int kBias = sizeof(Bits) == 8 ? 1023 : 127;
    constexpr int kFraction = 8 * sizeof(Bits) - 2 - std::bit_width(unsigned{kBias});
    std::array<Bits, hn::MaxLanes(DBits())> lanes;
    hn::StoreU(hn::BitCast(DBits(), largest_), DBits(), lanes.data());
    const int largest = static_cast<int>(std::ranges::max(lanes) >> kFraction);
    hn::StoreU(hn::BitCast(DBits(), smallest_), DBits(), lanes.data());
    const int smallest = static_cast<int>(std::ranges::min(lanes) >> kFraction);
    if (smallest > 2 * kBias + 1) return {.low = 1, .high = 0};  // Zeros alone.
    return {.low = std::max(smallest, 1) - kBias - kFraction,
            .high = largest - kBias + 1,
            .finite = largest <= 2 * kBias};
  }

 private:
  using DBits = hn::RebindToUnsigned<DFloat>;
  using Bits = hn::TFromD<DBits>;
#if HWY_TARGET == HWY_SCALAR
  using DWords = DBits;
#else
  using DWords = hn::Repartition<std::conditional_t<sizeof(Bits) == 2, uint16_t, uint32_t>, DFloat>;
#endif
  hn::Vec<DWords> largest_;
  hn::Vec<DWords> smallest_;
};

// Each level but the last starts at an offset so large that its exponent never changes. Adding a
// term to it therefore rounds the term to a fixed grid; the part that was taken is recovered
// exactly by subtraction, and the rest goes on to the next level, whose grid is finer. Sums on a
// grid are exact, in any order. The last level just adds what is left, which is exact as long as
// no term has bits below the range that the levels were chosen for.
//
// The functions work on the kLevels vectors from `sums` on.
template <size_t kLevels>
class LevelCutter {
 public:
  using D = hn::ScalableTag<double>;
  using V = hn::Vec<D>;

  explicit LevelCutter(Levels levels) {
    for (size_t level = 0; level + 1 < kLevels; ++level) {
      const int high = levels.high - static_cast<int>(level) * (52 - levels.headroom);
      offsets_[level] = std::ldexp(1.5, std::max(high + levels.headroom + 1, -1022));
    }
  }

  HWY_INLINE void Start(V* sums) const {
    HWY_UNROLL(8)
    for (size_t level = 0; level < kLevels; ++level) sums[level] = hn::Set(D(), offsets_[level]);
  }
  template <size_t kFirst = 0>
  HWY_INLINE void Add(V* sums, V rest) const {
    HWY_UNROLL(8)
    for (size_t level = kFirst; level + 1 < kLevels; ++level) {
      const V next = hn::Add(sums[level], rest);
      const V taken = level % 2 == 0 ? hn::Sub(next, sums[level]) : spare_.Sub(next, sums[level]);
      rest = spare_.Sub(rest, taken);
      sums[level] = next;
    }
    sums[kLevels - 1] = hn::Add(sums[kLevels - 1], rest);
  }
  // Precondition: a double holds the product.
  HWY_INLINE void AddProduct(V* sums, V a, V b) const {
    const V next = hn::MulAdd(a, b, sums[0]);
    Add<1>(sums, hn::MulSub(a, b, hn::Sub(next, sums[0])));
    sums[0] = next;
  }
  HWY_INLINE void Combine(V* sums, V* other) const {
    Finish(other);
    HWY_UNROLL(8)
    for (size_t level = 0; level < kLevels; ++level) {
      sums[level] = hn::Add(sums[level], other[level]);
    }
  }
  HWY_INLINE void Finish(V* sums) const {
    HWY_UNROLL(8)
    for (size_t level = 0; level + 1 < kLevels; ++level) {
      sums[level] = hn::Sub(sums[level], hn::Set(D(), offsets_[level]));
    }
  }

 private:
  std::array<double, kLevels> offsets_{};
  SpareAdder<D> spare_;
};

}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
