#include "tenfold/core/simd/moments.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/moments.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

template <typename In, size_t kFields, bool kSkipNan>
struct DeviationKernel : LaneKernel<In, double, kFields> {
  using Base = typename DeviationKernel::LaneKernel;
  using typename Base::V;
  static constexpr bool kHasParameters = true;

  // `value` in the lanes where element `x` takes part, and 0 in the others.
  static HWY_INLINE V Unless([[maybe_unused]] V x, V value) {
    if constexpr (kSkipNan) return hn::IfThenElseZero(hn::Eq(x, x), value);
    return value;
  }
};

template <bool kSkipNan>
struct Deviations : DeviationKernel<float, kSkipNan ? 3 : 2, kSkipNan> {
  using Base = typename Deviations::DeviationKernel;
  using typename Base::Fields;

  HWY_INLINE void Add(Fields& sums, typename Base::Input input,
                      const typename Base::Step& step) const {
    const auto x = hn::PromoteTo(Base::d, input);
    const auto deviation = Base::Unless(x, spare.Sub(x, step.parameter));
    sums[0] = hn::Add(sums[0], deviation);
    sums[1] = hn::MulAdd(deviation, deviation, sums[1]);
    if constexpr (kSkipNan) sums[2] = AddWhere(hn::Eq(x, x), sums[2], hn::Set(Base::d, 1));
  }
  HWY_INLINE void Combine(Fields& sums, const Fields& other) const {
    for (size_t f = 0; f < Base::kFields; ++f) sums[f] = hn::Add(sums[f], other[f]);
  }

  SpareAdder<typename Base::D> spare;
};

template <bool kSkipNan>
struct Survey : DeviationKernel<double, kSkipNan ? 3 : 2, kSkipNan> {
  using Base = typename Survey::DeviationKernel;
  using typename Base::DInt;
  using typename Base::Fields;
  using typename Base::V;

  HWY_INLINE void Add(Fields& sums, V x, const typename Base::Step& step) const {
    Fields added;
    added[0] = Base::Unless(x, hn::Sub(x, step.parameter));
    added[1] = Base::Unless(x, hn::Abs(x));
    if constexpr (kSkipNan) added[2] = Base::Unless(x, hn::Set(Base::d, 1));
    Combine(sums, added);
  }
  HWY_INLINE void Combine(Fields& sums, const Fields& other) const {
    sums[0] = hn::Add(sums[0], other[0]);
    // As integers, so that NaN is the largest on every target.
    sums[1] =
        hn::BitCast(Base::d, hn::Max(hn::BitCast(DInt(), sums[1]), hn::BitCast(DInt(), other[1])));
    if constexpr (kSkipNan) sums[2] = hn::Add(sums[2], other[2]);
  }
};

template <bool kSkipNan>
struct CloseDeviations : DeviationKernel<double, 4, kSkipNan> {
  using Base = typename CloseDeviations::DeviationKernel;
  using typename Base::Fields;

  HWY_INLINE void Add(Fields& sums, typename Base::V x, const typename Base::Step& step) const {
    const auto deviation = Base::Unless(x, hn::Sub(x, step.parameter));
    AddCompensated(sums[0], sums[2], deviation);
    AddCompensated(sums[1], sums[3], hn::Mul(deviation, deviation));
  }
  HWY_INLINE void Combine(Fields& sums, const Fields& other) const {
    CombineCompensated(sums[0], sums[2], other[0], other[2]);
    CombineCompensated(sums[1], sums[3], other[1], other[3]);
  }
};

template <template <bool> class Kernel, bool kSkipNan = false>
void RunAbout(const Tile& tile, const double* centers, bool skip_nan, const Summary<double>& sums) {
  if constexpr (!kSkipNan) {
    if (skip_nan) return RunAbout<Kernel, true>(tile, centers, skip_nan, sums);
  }
  Kernel<kSkipNan> kernel;
  kernel.parameters = centers;
  Run(kernel, tile, sums);
}

void DeviationsKernel(const Tile& tile, const double* centers, bool skip_nan,
                      const Summary<double>& sums) {
  RunAbout<Deviations>(tile, centers, skip_nan, sums);
}
void SurveyKernel(const Tile& tile, const double* centers, bool skip_nan,
                  const Summary<double>& sums) {
  RunAbout<Survey>(tile, centers, skip_nan, sums);
}
void CloseDeviationsKernel(const Tile& tile, const double* centers, bool skip_nan,
                           const Summary<double>& sums) {
  RunAbout<CloseDeviations>(tile, centers, skip_nan, sums);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(DeviationsKernel);
HWY_EXPORT(SurveyKernel);
HWY_EXPORT(CloseDeviationsKernel);

void SumDeviations(const Tile& tile, const double* centers, bool skip_nan,
                   const Summary<double>& sums) {
  HWY_DYNAMIC_DISPATCH(DeviationsKernel)(tile, centers, skip_nan, sums);
}

void SurveyDeviations(const Tile& tile, const double* centers, bool skip_nan,
                      const Summary<double>& sums) {
  HWY_DYNAMIC_DISPATCH(SurveyKernel)(tile, centers, skip_nan, sums);
}

void SumDeviationsClosely(const Tile& tile, const double* centers, bool skip_nan,
                          const Summary<double>& sums) {
  HWY_DYNAMIC_DISPATCH(CloseDeviationsKernel)(tile, centers, skip_nan, sums);
}

}  // namespace tenfold::simd
#endif
