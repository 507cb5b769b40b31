#include "tenfold/core/simd/product_sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/product_sum.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/levels-inl.h"
#include "tenfold/core/simd/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;

template <typename T>
HWY_INLINE const T* LineOf(const Tile& tile, int64_t line) {
  return reinterpret_cast<const T*>(tile.data + line * tile.pitch);
}

template <typename T>
HWY_INLINE V LoadWidened(const Tile& tile, int64_t line, int64_t column) {
  return Widen(D(), hn::LoadU(hn::Rebind<T, D>(), LineOf<T>(tile, line) + column));
}

// It is so quick that it does only a quarter of a pass's prefetching.
template <typename T>
HWY_NOINLINE BitRange Scan(const Tile tile) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kVectors = 4;
  Lookahead& lookahead = Lookahead::OfThisThread();
  const Prefetcher start = lookahead.StartPass(
      {tile.data, tile.pitch, tile.lines, CeilDiv(tile.length, kVectors)}, sizeof(T));
  Prefetcher prefetcher = start;
  RangeTracker<hn::ScalableTag<T>> even;
  RangeTracker<hn::ScalableTag<T>> odd;
  const auto is_inside = hn::FirstN(d, std::min(tile.length, kLanes));
  const int64_t last_column = std::max<int64_t>(tile.length - kLanes, 0);
  for (int64_t line = 0; line < (tile.pitch == 0 ? 1 : tile.lines); ++line) {
    const T* elements = LineOf<T>(tile, line);
    int64_t column = 0;
    for (; column + kVectors * kLanes <= tile.length; column += kVectors * kLanes) {
      prefetcher.Advance<kLanes * sizeof(T)>();
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kVectors; ++i) {
        (i % 2 == 0 ? even : odd).Add(hn::LoadU(d, elements + column + i * kLanes));
      }
    }
    for (; column < tile.length; column += kLanes) {
      even.Add(
          hn::IfThenElseZero(is_inside, hn::LoadU(d, elements + std::min(column, last_column))));
    }
  }
  lookahead.EndPass(Prefetcher(prefetcher));
  even.Add(odd);
  return even.range();
}

// A product with a float64 takes two doubles.
template <typename A, typename B, size_t kLevels>
struct ProductSum : LaneKernel<A, double, std::is_same_v<B, double> ? 2 * kLevels : kLevels> {
  using Base = typename ProductSum::LaneKernel;
  using typename Base::Fields;
  static constexpr bool kIsWide = std::is_same_v<B, double>;
  static constexpr int kChains = kIsWide ? 1 : 2;

  ProductSum(const Tile& second, Levels levels, Levels error_levels)
      : second(second, kIsWide ? sizeof(double) : sizeof(float)),
        products(levels),
        errors(error_levels) {}

  HWY_INLINE Fields Start() const {
    Fields sums;
    products.Start(sums.data());
    if constexpr (kIsWide) errors.Start(&sums[kLevels]);
    return sums;
  }
  HWY_INLINE void Add(Fields& sums, typename Base::Input x, const typename Base::Step& step) const {
    const V a = Widen(D(), x);
    const V b = Widen(D(), hn::LoadU(hn::Rebind<B, D>(), second.At<B>(step.line, step.column)));
    if constexpr (kIsWide) {
      const V product = hn::Mul(a, b);
      products.Add(sums.data(), product);
      errors.Add(&sums[kLevels], ProductError(D(), a, b, product));
    } else {
      products.AddProduct(sums.data(), a, b);
    }
  }
  HWY_INLINE void Combine(Fields& sums, Fields other) const {
    products.Combine(sums.data(), other.data());
    if constexpr (kIsWide) errors.Combine(&sums[kLevels], &other[kLevels]);
  }
  HWY_INLINE void Finish(Fields& sums) const {
    products.Finish(sums.data());
    if constexpr (kIsWide) errors.Finish(&sums[kLevels]);
  }

  SecondTile second;
  LevelCutter<kLevels> products;
  LevelCutter<kLevels> errors;
};

template <typename A, typename B>
int RunProducts(const Tile& a, const Tile& b, Levels levels, Levels error_levels,
                const Summary<double>& sums) {
  if (levels.count == 2) return Run(ProductSum<A, B, 2>(b, levels, error_levels), a, sums).kFields;
  return Run(ProductSum<A, B, kMaxProductLevels>(b, levels, error_levels), a, sums).kFields;
}

template <typename A, typename B>
void MultiplyAs(const Tile a, const Tile b, const StagedTile products, const StagedTile errors) {
  constexpr int64_t kLanes = hn::MaxLanes(D());
  const int64_t last_column = std::max<int64_t>(a.length - kLanes, 0);
  for (int64_t line = 0; line < a.lines; ++line) {
    for (int64_t slot = 0; slot < a.length; slot += kLanes) {
      const int64_t column = std::min(slot, last_column);
      const auto is_inside = hn::FirstN(D(), std::min(a.length, kLanes));
      const V x = hn::IfThenElseZero(is_inside, LoadWidened<A>(a, line, column));
      const V y = hn::IfThenElseZero(is_inside, LoadWidened<B>(b, line, column));
      const V product = hn::Mul(x, y);
      hn::StoreU(product, D(), products.Line<double>(line) + column);
      if constexpr (std::is_same_v<B, double>) {
        hn::StoreU(ProductError(D(), x, y, product), D(), errors.Line<double>(line) + column);
      }
    }
  }
}

BitRange RangeKernel(DType dtype, const Tile& tile) {
  if (dtype == DType::kBfloat16) return Scan<uint16_t>(tile);
  return dtype == DType::kFloat64 ? Scan<double>(tile) : Scan<float>(tile);
}

int SumProductsKernel(const FloatTile& a, const FloatTile& b, Levels levels, Levels error_levels,
                      const Summary<double>& sums) {
  const auto run = a.is_wide   ? RunProducts<double, double>
                   : b.is_wide ? RunProducts<float, double>
                               : RunProducts<float, float>;
  return run(a.tile, b.tile, levels, error_levels, sums);
}

void MultiplyKernel(const FloatTile& a, const FloatTile& b, const StagedTile& products,
                    const StagedTile& errors) {
  const auto multiply = a.is_wide   ? MultiplyAs<double, double>
                        : b.is_wide ? MultiplyAs<float, double>
                                    : MultiplyAs<float, float>;
  multiply(a.tile, b.tile, products, errors);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(RangeKernel);
HWY_EXPORT(SumProductsKernel);
HWY_EXPORT(MultiplyKernel);

BitRange RangeOf(DType dtype, const Tile& tile) {
  return HWY_DYNAMIC_DISPATCH(RangeKernel)(dtype, tile);
}

int SumProducts(const FloatTile& a, const FloatTile& b, Levels levels, Levels error_levels,
                const Summary<double>& sums) {
  return HWY_DYNAMIC_DISPATCH(SumProductsKernel)(a, b, levels, error_levels, sums);
}

void Multiply(const FloatTile& a, const FloatTile& b, const StagedTile& products,
              const StagedTile& errors) {
  HWY_DYNAMIC_DISPATCH(MultiplyKernel)(a, b, products, errors);
}

}  // namespace tenfold::simd
#endif
