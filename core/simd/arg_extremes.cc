#include "tenfold/core/simd/arg_extremes.h"

#include <limits>

#include "tenfold/core/tensor/dtype.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/arg_extremes.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

template <typename T, bool kLast>
struct Greatest : LaneKernel<T, T, 2> {
  using Base = typename Greatest::LaneKernel;
  using typename Base::DInt;
  using typename Base::Fields;
  using typename Base::V;
  using Limits = std::numeric_limits<T>;

  explicit Greatest(SameSizeInt<T> flip) : flip(hn::BitCast(Base::d, hn::Set(DInt(), flip))) {}

  static HWY_INLINE auto Exceeds(V a, V b) {
    if constexpr (Limits::has_quiet_NaN) {
      return hn::AndNot(hn::Le(a, b), hn::Eq(b, b));
    } else {
      return hn::Gt(a, b);
    }
  }
  static HWY_INLINE void Take(Fields& best, hn::Mask<typename Base::D> where, V value, V position) {
    best = {hn::IfThenElse(where, value, best[0]), hn::IfThenElse(where, position, best[1])};
  }

  // Position 0 is right for the first extreme if nothing exceeds the lowest value, and any element
  // replaces it as the last.
  HWY_INLINE Fields Start() const {
    return {hn::Set(Base::d, Limits::has_infinity ? -Limits::infinity() : Limits::min()),
            hn::Zero(Base::d)};
  }
  HWY_INLINE void Add(Fields& best, V x, const typename Base::Step& step) const {
    const V value = hn::Xor(x, flip);
    const V position = hn::BitCast(Base::d, step.position);
    if constexpr (kLast) {
      Fields next = {value, position};
      Take(next, Exceeds(best[0], value), best[0], best[1]);
      best = next;
    } else {
      Take(best, Exceeds(value, best[0]), value, position);
    }
  }
  HWY_INLINE void Combine(Fields& best, const Fields& other) const {
    const auto position = hn::BitCast(DInt(), best[1]);
    const auto other_position = hn::BitCast(DInt(), other[1]);
    const auto wins_tie = hn::RebindMask(
        Base::d, kLast ? hn::Gt(other_position, position) : hn::Lt(other_position, position));
    const auto wins =
        hn::Or(Exceeds(other[0], best[0]), hn::AndNot(Exceeds(best[0], other[0]), wins_tie));
    Take(best, wins, other[0], other[1]);
  }

  V flip;
};

template <typename T>
void RunGreatest(const Tile& tile, int64_t flip, bool last, const void* summary) {
  const auto& greatest = *static_cast<const Summary<T>*>(summary);
  if (last) {
    Run(Greatest<T, true>(static_cast<SameSizeInt<T>>(flip)), tile, greatest);
  } else {
    Run(Greatest<T, false>(static_cast<SameSizeInt<T>>(flip)), tile, greatest);
  }
}

void GreatestKernel(DType dtype, const Tile& tile, int64_t flip, bool last, const void* greatest) {
  if (dtype == DType::kFloat32) return RunGreatest<float>(tile, flip, last, greatest);
  if (dtype == DType::kFloat64) return RunGreatest<double>(tile, flip, last, greatest);
  if (dtype == DType::kInt32) return RunGreatest<int32_t>(tile, flip, last, greatest);
  RunGreatest<int64_t>(tile, flip, last, greatest);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(GreatestKernel);

template <typename T>
void FindGreatest(const Tile& tile, SameSizeInt<T> flip, bool last, const Summary<T>& greatest) {
  HWY_DYNAMIC_DISPATCH(GreatestKernel)(DTypeOf<T>(), tile, flip, last, &greatest);
}

template void FindGreatest(const Tile&, int32_t, bool, const Summary<float>&);
template void FindGreatest(const Tile&, int64_t, bool, const Summary<double>&);
template void FindGreatest(const Tile&, int32_t, bool, const Summary<int32_t>&);
template void FindGreatest(const Tile&, int64_t, bool, const Summary<int64_t>&);

}  // namespace tenfold::simd
#endif
