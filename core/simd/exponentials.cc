#include "tenfold/core/simd/exponentials.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/exponentials.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

// A few terms are added plainly, in field 3, before each compensated addition.
template <typename T>
struct Exponentials : LaneKernel<T, T, kExponentialsFields> {
  using Base = typename Exponentials::LaneKernel;
  using typename Base::Fields;
  static constexpr int kChains = 1;
  static constexpr bool kHasParameters = true;

  explicit Exponentials(const T* peaks) { this->parameters = peaks; }

  HWY_INLINE void Add(Fields& sums, typename Base::V x, const typename Base::Step& step) const {
    constexpr T kNegligible = std::is_same_v<T, float> ? -150 : -770;
    const auto gap = hn::Sub(x, step.parameter);
    // What the subtraction lost would be magnified by the size of the gap.
    const auto lost = hn::Sub(hn::Sub(x, gap), step.parameter);
    const auto is_peak = hn::Eq(gap, hn::Zero(Base::d));
    const auto is_below = hn::AndNot(is_peak, hn::Gt(gap, hn::Set(Base::d, kNegligible)));
    sums[2] = AddWhere(is_peak, sums[2], hn::Set(Base::d, 1));
    sums[3] = AddWhere(is_below, sums[3], ScaledExp<kExponentialsScale>(Base::d, gap, lost));
  }
  HWY_INLINE void Settle(Fields& sums) const {
    AddCompensated(sums[0], sums[1], sums[3]);
    sums[3] = hn::Zero(Base::d);
  }
  HWY_INLINE void Combine(Fields& sums, const Fields& other) const {
    CombineCompensated(sums[0], sums[1], other[0], other[1]);
    sums[2] = hn::Add(sums[2], other[2]);
  }
};

void Float32Kernel(const Tile& tile, const float* peaks, const Summary<float>& sums) {
  Run(Exponentials<float>(peaks), tile, sums);
}
void Float64Kernel(const Tile& tile, const double* peaks, const Summary<double>& sums) {
  Run(Exponentials<double>(peaks), tile, sums);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(Float32Kernel);
HWY_EXPORT(Float64Kernel);

void SumExponentials(const Tile& tile, const float* peaks, const Summary<float>& sums) {
  HWY_DYNAMIC_DISPATCH(Float32Kernel)(tile, peaks, sums);
}

void SumExponentials(const Tile& tile, const double* peaks, const Summary<double>& sums) {
  HWY_DYNAMIC_DISPATCH(Float64Kernel)(tile, peaks, sums);
}

}  // namespace tenfold::simd
#endif
