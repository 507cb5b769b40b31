#include "tenfold/core/simd/statistic.h"

#include <algorithm>
#include <cmath>
#include <span>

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

// The same, for comoments whose terms cancel beyond what a pair of doubles holds.
struct CancellingReader : Reader<Fine> {};

// Multiplies out the columns of exact sums, with each product split exactly in two, and adds those
// by cascaded summation in three doubles (Ogita, Rump and Oishi's SumK).
HWY_NOINLINE Fine Comoment(const Fine& weight, Sum a, Sum b, Sum ab, const CancellingReader& read) {
  constexpr double kLeastExactProduct = 0x1p-900;
  const Estimation& estimation = read.estimation;
  V high = All(0);
  V middle = All(0);
  V low = All(0);
  V lost = All(0);
  const auto add_products = [&](Sum left, int64_t left_first, Sum right, V sign) {
    for (const double* left_column : estimation.sums[left]->columns) {
      const V x = sign * hn::LoadU(D(), left_column + left_first);
      for (const double* right_column : estimation.sums[right]->columns) {
        const V y = hn::LoadU(D(), right_column + read.first);
        const V product = x * y;
        for (const V term : {product, ProductError(D(), x, y, product)}) {
          const V rest = AddReturningError(middle, AddReturningError(high, term));
          lost = lost + Abs(AddReturningError(low, rest));
        }
        const auto underflows =
            hn::AndNot(hn::Or(IsZero(x), IsZero(y)), hn::Lt(Abs(product), All(kLeastExactProduct)));
        lost = lost + hn::IfThenElseZero(underflows, All(4 * kLeastExactProduct));
      }
    }
  };
  add_products(kOne, estimation.same_weight ? 0 : read.first, ab, All(1));
  add_products(a, read.first, b, All(-1));
  const Fine total = Plus(Plus(Fine::Of(high), middle), low);
  // The formula marks a weight that it does not accept as unknown.
  const auto is_accepted = hn::Lt(weight.radius, All(kUnsettled));
  return Fine::Of(total.value, total.low, KnownIf(is_accepted, total.radius + lost));
}

// With more columns than a few, long arithmetic is as quick.
bool SuitsCancellingReader(const Estimation& estimation) {
  return estimation.formula.is_centered && estimation.formula.sum < kXXX &&
         std::ranges::all_of(
             estimation.sums,
             [](const Addends* sum) {
               return sum == nullptr || (sum->radii == nullptr && sum->columns.size() <= 8);
             });
}

constexpr int64_t kLanes = hn::MaxLanes(D());
constexpr size_t kVectorsAtATime = 16;

// Estimates the vectors of groups that start at `firsts`. Each step is taken for all of them before
// the next, since one vector's steps would keep the processor waiting on each other.
template <typename Number, typename Read = Reader<Number>>
HWY_NOINLINE void EstimateAs(const Estimation& estimation, std::span<const int64_t> firsts,
                             double* out) {
  const Formula formula = estimation.formula;
  const Grid grid = estimation.grid;
  const bool divides = formula.divisor != Formula::Divisor::kNone;
  const size_t count = firsts.size();
  const size_t weights_mask = estimation.same_weight || !divides ? 0 : ~size_t{0};
  size_t divisors_mask = weights_mask;
  std::array<Number, kVectorsAtATime> weights;
  std::array<Number, kVectorsAtATime> divisors;
  std::array<Number, kVectorsAtATime> values;
  weights[0] = Number::Of(All(1));
  for (size_t i = 0; divides && i < (estimation.same_weight ? 1 : count); ++i) {
    weights[i] = Reader<Number>{estimation, estimation.same_weight ? 0 : firsts[i]}(kOne);
    divisors[i] = DivisorOf(formula, weights[i], Number::Of(All(formula.ddof)));
  }
  for (size_t i = 0; i < count; ++i) {
    values[i] =
        Dividend(formula, weights[i & weights_mask], Read{Reader<Number>{estimation, firsts[i]}});
  }
  for (size_t i = 0; formula.divides_by_sums() && i < count; ++i) {
    const Number divisor = DivisorOfSums(formula, weights[i & weights_mask],
                                         Read{Reader<Number>{estimation, firsts[i]}});
    divisors[i] = formula.divides_by_root() ? Root(divisor) : divisor;
    divisors_mask = ~size_t{0};
  }
  for (size_t i = 0; divides && i < count; ++i) values[i] = values[i] / divisors[i & divisors_mask];
  for (size_t i = 0; formula.is_root && i < count; ++i) values[i] = Root(values[i]);
  const double* leading = estimation.sums[formula.sum]->columns[0];
  for (size_t i = 0; i < count; ++i) {
    // Groups without a value are common, and should not make their neighbours dearer.
    const auto is_nan = hn::Or(IsZero(weights[i & weights_mask].reach()),
                               hn::IsNaN(hn::LoadU(D(), leading + firsts[i])));
    hn::StoreU(hn::IfThenElse(is_nan, All(NAN), Settle(values[i], grid)), D(), out + firsts[i]);
  }
}

// Returns how many vectors have a group that is not settled, and moves them to the front.
HWY_INLINE size_t KeepUnsettled(std::span<int64_t> firsts, int64_t groups, const double* out) {
  size_t kept = 0;
  for (const int64_t first : firsts) {
    const auto is_open = hn::Eq(hn::LoadU(D(), out + first), All(kUnsettled));
    firsts[kept] = first;
    kept +=
        hn::AllFalse(D(), And(is_open, hn::FirstN(D(), std::min(groups - first, kLanes)))) ? 0 : 1;
  }
  return kept;
}

bool EstimateAll(const Estimation& estimation, int64_t groups, double* out) {
  bool all_settled = true;
  std::array<int64_t, kVectorsAtATime> room;
  for (int64_t first = 0; first < groups;) {
    size_t count = 0;
    for (; count < room.size() && first < groups; first += kLanes) room[count++] = first;
    if (!estimation.grid.is_float64()) {
      EstimateAs<Rough>(estimation, std::span(room).first(count), out);
      count = KeepUnsettled(std::span(room).first(count), groups, out);
    }
    if (count > 0 && estimation.is_thorough) {
      EstimateAs<Fine>(estimation, std::span(room).first(count), out);
      count = KeepUnsettled(std::span(room).first(count), groups, out);
    }
    if (count > 0 && estimation.is_thorough && SuitsCancellingReader(estimation)) {
      EstimateAs<Fine, CancellingReader>(estimation, std::span(room).first(count), out);
      count = KeepUnsettled(std::span(room).first(count), groups, out);
    }
    all_settled &= count == 0;
  }
  return all_settled;
}

}  // namespace
}  // namespace estimate

bool EstimateKernel(const Estimation& estimation, int64_t groups, double* out) {
  return estimate::EstimateAll(estimation, groups, out);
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
