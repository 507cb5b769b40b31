#include "tenfold/core/simd/moment_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/moment_sums.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/levels-inl.h"
#include "tenfold/core/simd/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using AllLevels = std::array<Levels, kSumCount>;

// Elements have half the range of their squares, so they need a level less. The fields are those of
// xx, yy and xy, and then of x and y, as far as there are any. uint16 stands for bfloat16.
template <typename In, size_t kProducts, size_t kPlain, size_t kLevels>
struct MomentSums : LaneKernel<In, double, kProducts * kLevels + kPlain*(kLevels - 1)> {
  using Base = typename MomentSums::LaneKernel;
  using Base::d;
  using typename Base::Fields;
  using typename Base::V;
  static constexpr bool kIsPair = kProducts > 1;
  static constexpr int kChains = kIsPair ? 1 : 2;
  static constexpr std::array kProductSums = {kXX, kYY, kXY};
  static constexpr std::array kPlainSums = {kX, kY};

  MomentSums(const Tile& y, const AllLevels& levels)
      : second(y, sizeof(In)),
        products{LevelCutter<kLevels>(levels[kXX]), LevelCutter<kLevels>(levels[kYY]),
                 LevelCutter<kLevels>(levels[kXY])},
        plain{LevelCutter<kLevels - 1>(levels[kX]), LevelCutter<kLevels - 1>(levels[kY])} {}

  static constexpr size_t PlainField(size_t i) { return kProducts * kLevels + i * (kLevels - 1); }

  static HWY_INLINE V ToDoubles(typename Base::Input input) {
    if constexpr (std::is_same_v<In, float>) {
      return hn::PromoteTo(d, input);
    } else {
      return hn::PromoteTo(d, FromBfloat16(hn::Rebind<float, typename Base::D>(), input));
    }
  }

  HWY_INLINE Fields Start() const {
    Fields sums;
    HWY_UNROLL(3)
    for (size_t i = 0; i != kProducts; ++i) products[i].Start(&sums[i * kLevels]);
    HWY_UNROLL(2)
    for (size_t i = 0; i != kPlain; ++i) plain[i].Start(&sums[PlainField(i)]);
    return sums;
  }
  HWY_INLINE void Add(Fields& sums, typename Base::Input input,
                      [[maybe_unused]] const typename Base::Step& step) const {
    const V x = ToDoubles(input);
    products[0].AddProduct(sums.data(), x, x);
    if constexpr (kPlain > 0) plain[0].Add(&sums[PlainField(0)], x);
    if constexpr (kIsPair) {
      const V y = ToDoubles(hn::LoadU(typename Base::DIn(), second.At<In>(step.line, step.column)));
      products[0].AddProduct(&sums[kLevels], y, y);
      products[0].AddProduct(&sums[2 * kLevels], x, y);
      if constexpr (kPlain > 0) plain[0].Add(&sums[PlainField(1)], y);
    }
  }
  HWY_INLINE void Combine(Fields& sums, Fields other) const {
    Finish(other);
    HWY_UNROLL(16)
    for (size_t f = 0; f < Base::kFields; ++f) sums[f] = hn::Add(sums[f], other[f]);
  }
  HWY_INLINE void Finish(Fields& sums) const {
    HWY_UNROLL(3)
    for (size_t i = 0; i != kProducts; ++i) products[i].Finish(&sums[i * kLevels]);
    HWY_UNROLL(2)
    for (size_t i = 0; i != kPlain; ++i) plain[i].Finish(&sums[PlainField(i)]);
  }

  static MomentFields Sum(const Tile& x, const Tile& y, const AllLevels& levels,
                          const Summary<double>& sums) {
    Run(MomentSums(y, levels), x, sums);
    MomentFields fields;
    for (size_t i = 0; i != kProducts; ++i) {
      fields.first[kProductSums[i]] = static_cast<int>(i * kLevels);
      fields.count[kProductSums[i]] = kLevels;
    }
    for (size_t i = 0; i != kPlain; ++i) {
      fields.first[kPlainSums[i]] = static_cast<int>(PlainField(i));
      fields.count[kPlainSums[i]] = kLevels - 1;
    }
    return fields;
  }

  SecondTile second;
  // They differ only in where their sums start, so Add lets the first stand for all.
  std::array<LevelCutter<kLevels>, 3> products;
  std::array<LevelCutter<kLevels - 1>, 2> plain;
};

using Kernel = MomentFields (*)(const Tile&, const Tile&, const AllLevels&, const Summary<double>&);

template <typename In, size_t kLevels>
Kernel KernelFor(bool is_pair, bool centered) {
  if (!is_pair) return MomentSums<In, 1, 1, kLevels>::Sum;
  return centered ? MomentSums<In, 3, 2, kLevels>::Sum : MomentSums<In, 3, 0, kLevels>::Sum;
}

std::optional<MomentFields> MomentsKernel(DType dtype, const RangedTile& x, const RangedTile* y,
                                          bool centered, const Summary<double>& sums) {
  const RangedTile& other = y != nullptr ? *y : x;
  const auto times = [](BitRange a, BitRange b) {
    return BitRange{a.low + b.low, a.high + b.high};
  };
  AllLevels levels;
  int count = 0;
  for (const auto& [sum, range] :
       {std::pair(kX, x.range), std::pair(kY, other.range), std::pair(kXX, times(x.range, x.range)),
        std::pair(kYY, times(other.range, other.range)),
        std::pair(kXY, times(x.range, other.range))}) {
    const std::optional<Levels> found = Levels::For(range, x.tile.depth());
    if (!found || found->count > 3) return std::nullopt;
    levels[sum] = *found;
    count = std::max(count, found->count);
  }
  const auto choose = dtype == DType::kFloat32
                          ? (count == 2 ? KernelFor<float, 2> : KernelFor<float, 3>)
                          : (count == 2 ? KernelFor<uint16_t, 2> : KernelFor<uint16_t, 3>);
  return choose(y != nullptr, centered)(x.tile, other.tile, levels, sums);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(MomentsKernel);

std::optional<MomentFields> SumMoments(DType dtype, const RangedTile& x, const RangedTile* y,
                                       bool centered, const Summary<double>& sums) {
  return HWY_DYNAMIC_DISPATCH(MomentsKernel)(dtype, x, y, centered, sums);
}

}  // namespace tenfold::simd
#endif
