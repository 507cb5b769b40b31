#include "tenfold/core/simd/statistic.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/statistic.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/estimate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace estimate {
namespace {

#include "tenfold/core/simd/formula.inc"

// Reads the sums of a vector of groups.
template <typename Number>
struct Reader {
  HWY_INLINE Number operator()(Sum sum) const {
    const Addends& addends = *estimation.sums[sum];
    const double* const* column = addends.columns.data();
    const double* const* end = column + addends.columns.size();
    Number total = Number::Of(hn::LoadU(D(), *column + first));
    if (addends.radii != nullptr) total.radius = hn::LoadU(D(), addends.radii + first);
    if (++column == end) return total;
    for (; column != end; ++column) total = Plus(total, hn::LoadU(D(), *column + first));
    if constexpr (std::is_same_v<Number, Fine>)
      total = Fine::Of(total.value, total.low, total.radius);
    return total;
  }

  const Estimation& estimation;
  int64_t first;
};

// With `revisits`, it leaves alone the vectors that `out` has settled.
template <typename Number>
HWY_NOINLINE bool EstimateAs(const Estimation& estimation, int64_t groups, bool revisits,
                             double* out) {
  constexpr int64_t kLanes = hn::MaxLanes(D());
  const Formula formula = estimation.formula;
  const Grid grid = estimation.grid;
  const bool divides = formula.divisor != Formula::Divisor::kNone;
  const double* leading = estimation.sums[formula.sum]->columns[0];
  Number weight = Number::Of(All(1));
  Number divisor = weight;
  bool has_weight = !divides;
  auto is_open = hn::FirstN(D(), 0);
  for (int64_t first = 0; first < groups; first += kLanes) {
    const auto is_inside = hn::FirstN(D(), std::min(groups - first, kLanes));
    if (revisits &&
        hn::AllFalse(D(), And(is_inside, hn::Eq(hn::LoadU(D(), out + first), All(kUnsettled))))) {
      continue;
    }
    const Reader<Number> read = {estimation, first};
    if (!has_weight) {
      weight = Reader<Number>{estimation, estimation.same_weight ? 0 : first}(kOne);
      divisor = DivisorOf(formula, weight, Number::Of(All(formula.ddof)));
      has_weight = estimation.same_weight;
    }
    Number value = Dividend(formula, weight, read);
    if (formula.divisor == Formula::Divisor::kNorms)
      divisor = Root(SquaredNorms(formula, weight, read));
    if (divides) value = value / divisor;
    if (formula.is_root) value = Root(value);
    // Groups without a value are common, and should not make their neighbours dearer.
    const auto is_nan = hn::Or(IsZero(weight.reach()), hn::IsNaN(hn::LoadU(D(), leading + first)));
    const V settled = hn::IfThenElse(is_nan, All(NAN), Settle(value, grid));
    hn::StoreU(settled, D(), out + first);
    is_open = hn::Or(is_open, And(is_inside, hn::Eq(settled, All(kUnsettled))));
  }
  return hn::AllFalse(D(), is_open);
}

}  // namespace
}  // namespace estimate

bool EstimateKernel(const Estimation& estimation, int64_t groups, double* out) {
  const bool starts_rough = !estimation.grid.is_float64();
  if (starts_rough && estimate::EstimateAs<estimate::Rough>(estimation, groups, false, out))
    return true;
  return estimation.is_thorough &&
         estimate::EstimateAs<estimate::Fine>(estimation, groups, starts_rough, out);
}

}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(EstimateKernel);

bool Estimate(const Estimation& estimation, int64_t groups, double* out) {
  return HWY_DYNAMIC_DISPATCH(EstimateKernel)(estimation, groups, out);
}

}  // namespace tenfold::simd
#endif
