#include "tenfold/core/simd/rough_sums.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/rough_sums.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

// The fields are those of x and xx, and then of the count, or of y, yy and xy.
template <size_t kFields>
struct PlainSums : LaneKernel<float, double, kFields> {
  using Base = typename PlainSums::LaneKernel;
  using Base::d;
  using typename Base::Fields;
  static constexpr int kChains = kFields == 2 ? 4 : 2;

  HWY_INLINE void Add(Fields& sums, typename Base::Input input,
                      [[maybe_unused]] const typename Base::Step& step) const {
    auto x = hn::PromoteTo(d, input);
    if constexpr (kFields == 3) {
      const auto is_number = hn::Eq(x, x);
      x = hn::IfThenElseZero(is_number, x);
      sums[2] = AddWhere(is_number, sums[2], hn::Set(d, 1));
    } else if constexpr (kFields == 5) {
      const auto y = hn::PromoteTo(
          d, hn::LoadU(typename Base::DIn(), second.At<float>(step.line, step.column)));
      sums[2] = hn::Add(sums[2], y);
      sums[3] = hn::MulAdd(y, y, sums[3]);
      sums[4] = hn::MulAdd(x, y, sums[4]);
    }
    sums[0] = hn::Add(sums[0], x);
    sums[1] = hn::MulAdd(x, x, sums[1]);
  }
  HWY_INLINE void Combine(Fields& sums, const Fields& other) const {
    HWY_UNROLL(5)
    for (size_t f = 0; f < kFields; ++f) sums[f] = hn::Add(sums[f], other[f]);
  }

  SecondTile second = {{}, 0};
};

// Fields 0 and 2 start at offsets that put them on fixed grids, as the levels of an exact sum do.
// Fields 1 and 3 add what is left of the elements and of their squares, with rounding.
struct CutSums : LaneKernel<double, double, 4> {
  HWY_INLINE Fields Start() const {
    return {hn::Set(d, sum_offset), hn::Zero(d), hn::Set(d, square_offset), hn::Zero(d)};
  }
  HWY_INLINE void Add(Fields& sums, V x, const Step&) const {
    const V sum = sums[0] + x;
    const V squares = hn::MulAdd(x, x, sums[2]);
    sums = {sum, sums[1] + spare.Sub(x, spare.Sub(sum, sums[0])), squares,
            sums[3] + hn::MulSub(x, x, squares - sums[2])};
  }
  HWY_INLINE void Combine(Fields& sums, Fields other) const {
    Finish(other);
    HWY_UNROLL(4)
    for (size_t f = 0; f < kFields; ++f) sums[f] = sums[f] + other[f];
  }
  HWY_INLINE void Finish(Fields& sums) const {
    sums[0] = sums[0] - hn::Set(d, sum_offset);
    sums[2] = sums[2] - hn::Set(d, square_offset);
  }

  double sum_offset = 0;
  double square_offset = 0;
  SpareAdder<D> spare;
};

constexpr int64_t kDoubles = hn::MaxLanes(hn::ScalableTag<double>());

// A term passes through at most so many additions, each of which errs by 2^-53 of the sum of the
// terms' magnitudes. This is the share of that sum that may be lost.
double ErrorShare(const Tile& tile) {
  return static_cast<double>((tile.by_rows ? tile.depth() / kDoubles : tile.depth()) + 10) *
         0x1p-53;
}

std::optional<RoughSums> RoughNarrowKernel(const Tile& x, const Tile* y, bool skip_nan,
                                           Buffer& buffer) {
  const Summary<double> fields(x, 10, buffer);
  std::optional<RoughSums> result(std::in_place);
  RoughSums& sums = *result;
  if (y != nullptr) {
    PlainSums<5> kernel;
    kernel.second = {*y, sizeof(float)};
    Run(kernel, x, fields);
  } else if (skip_nan) {
    Run(PlainSums<3>(), x, fields);
    sums[kOne].columns = {fields[2]};
  } else {
    Run(PlainSums<2>(), x, fields);
  }
  constexpr std::array kSums = {kX, kXX, kY, kYY, kXY};
  for (size_t field = 0; field < (y != nullptr ? kSums.size() : 2); ++field) {
    sums[kSums[field]].columns.push_back(fields[field]);
    sums[kSums[field]].radii = fields[field + 5];
  }

  // Cauchy's inequality bounds the sums of magnitudes by the sums of squares.
  const hn::ScalableTag<double> d;
  const auto share = hn::Set(d, ErrorShare(x));
  const auto depth = hn::Set(d, static_cast<double>(x.depth()));
  for (int64_t first = 0; first < x.groups(); first += kDoubles) {
    const auto is_inside = hn::FirstN(d, std::min(x.groups() - first, kDoubles));
    const auto xx = hn::IfThenElseZero(is_inside, hn::Load(d, fields[1] + first));
    const auto yy =
        y != nullptr ? hn::IfThenElseZero(is_inside, hn::Load(d, fields[3] + first)) : xx;
    if (!hn::AllTrue(d, hn::IsFinite(xx + yy))) result.reset();
    hn::Store(share * hn::Sqrt(depth * xx), d, fields[5] + first);
    hn::Store(share * xx, d, fields[6] + first);
    if (y == nullptr) continue;
    hn::Store(share * hn::Sqrt(depth * yy), d, fields[7] + first);
    hn::Store(share * yy, d, fields[8] + first);
    hn::Store(share * hn::Sqrt(xx * yy), d, fields[9] + first);
  }
  return result;
}

// The sums of squares prove the guess: they bound every element, and every sum on the way.
std::optional<RoughSums> RoughWideKernel(const Tile& x, double& scale, Buffer& buffer) {
  const Summary<double> fields(x, 6, buffer);
  const auto depth = static_cast<double>(x.depth());
  const auto power_above = [](double value) { return std::ldexp(2.0, std::ilogb(value)); };
  for (int attempt = 0; kHasFma && attempt < 2; ++attempt) {
    const double most_squares = power_above(std::clamp(8 * scale, 0x1p-600, 0x1p600));
    const double most_sum = power_above(std::sqrt(depth * most_squares));
    CutSums kernel;
    kernel.sum_offset = 6 * most_sum;
    kernel.square_offset = 2 * most_squares;
    Run(kernel, x, fields);
    scale = 0;
    for (int64_t group = 0; group < x.groups(); ++group) {
      const double squares = fields[2][group] + fields[3][group];
      if (!std::isfinite(squares)) return std::nullopt;
      scale = std::max(scale, squares);
    }
    if (scale > most_squares || scale < most_squares * 0x1p-10) continue;
    // What is left of a term is at most half a step of the grid.
    const double share = ErrorShare(x) * depth * 0x1p-51;
    std::fill_n(fields[4], x.groups(), share * most_sum);
    std::fill_n(fields[5], x.groups(), share * most_squares);
    RoughSums sums;
    sums[kX] = {{fields[0], fields[1]}, fields[4]};
    sums[kXX] = {{fields[2], fields[3]}, fields[5]};
    return sums;
  }
  return std::nullopt;
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(RoughNarrowKernel);
HWY_EXPORT(RoughWideKernel);

std::optional<RoughSums> SumNarrowRoughly(const Tile& x, const Tile* y, bool skip_nan,
                                          Buffer& buffer) {
  return HWY_DYNAMIC_DISPATCH(RoughNarrowKernel)(x, y, skip_nan, buffer);
}

std::optional<RoughSums> SumWideRoughly(const Tile& x, double& scale, Buffer& buffer) {
  return HWY_DYNAMIC_DISPATCH(RoughWideKernel)(x, scale, buffer);
}

}  // namespace tenfold::simd
#endif
