#include "tenfold/core/simd/division.h"

#include <bit>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/division.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using enum Function;

template <Function kFunction>
struct Whole {
  template <typename T, typename Bits>
  static HWY_INLINE T Of(T a, T /*unused*/, Bits& /*lost*/) {
    if (kFunction == kFloor) return std::floor(a);
    if (kFunction == kCeil) return std::ceil(a);
    return kFunction == kTrunc ? std::trunc(a) : std::nearbyint(a);
  }
};

// C's fmod, in steps that vectorize. A quotient of 26 bits times either half of the divisor is
// exact, and so are the differences. It sets `lost` for what it cannot do, such as a longer
// quotient.
template <typename T, typename Bits>
HWY_INLINE T QuickFmod(T a, T b, Bits& lost) {
  const double x = std::abs(a);
  const double y = std::abs(b);
  const double ratio = x / y;
  const double quotient = std::trunc(ratio < 0x1p26 ? ratio : 0);
  const auto high = std::bit_cast<double>(std::bit_cast<uint64_t>(y) & (~uint64_t{0} << 27));
  const double rest = (x - quotient * high) - quotient * (y - high);
  const Bits is_wrong = std::abs(rest) < y ? 0 : 1;
  const Bits is_number = std::isnan(x) ? 0 : 1;
  lost |= is_wrong & is_number;
  // The ratio may have been rounded up to a whole number.
  return std::copysign(static_cast<T>(rest < 0 ? rest + y : rest), a);
}

// Python's floored division of floats, with NumPy's roundings.
template <Function kFunction, bool kQuick>
struct FloatDivision {
  template <typename T, typename Bits>
  static HWY_INLINE T Of(T a, T b, Bits& lost) {
    const T rest = kQuick ? QuickFmod(a, b, lost) : std::fmod(a, b);
    const bool is_across = (rest != 0) & ((b < 0) != (rest < 0));
    if (kFunction == kRemainder) {
      return rest == 0 ? std::copysign(T{0}, b) : is_across ? rest + b : rest;
    }
    const T quotient = (a - rest) / b - (is_across ? T{1} : T{0});
    const T below = std::floor(quotient);
    const T whole = quotient - below > T{0.5} ? below + 1 : below;
    const T ratio = a / b;
    return b == 0 ? ratio : quotient == 0 ? std::copysign(T{0}, ratio) : whole;
  }
};

template <Function kFunction, bool kQuick>
struct IntegerDivision {
  template <typename T, typename Bits>
  static HWY_INLINE T Of(T a, T b, Bits& lost) {
    if (kQuick) return InFloat64(a, b, lost);
    const bool wraps =
        std::is_signed_v<T> && a == std::numeric_limits<T>::min() && b == static_cast<T>(-1);
    if (wraps && kFunction == kFloorDivide) lost = 1;
    if (wraps || b == 0) return wraps && kFunction == kFloorDivide ? a : 0;
    const T rest = a % b;
    const bool is_across = rest != 0 && (rest > 0) != (b > 0);
    if (kFunction == kRemainder) return is_across ? rest + b : rest;
    return a / b - (is_across ? 1 : 0);
  }

  // This vectorizes, and is exact for magnitudes under 2^52. It sets `lost` for any other, and for
  // the least int32, whose quotient may wrap.
  template <typename T, typename Bits>
  static HWY_INLINE T InFloat64(T a, T b, Bits& lost) {
    constexpr double kLimit = sizeof(T) == 4 ? 0x1p31 : 0x1p52;
    const auto x = static_cast<double>(a);
    const auto y = static_cast<double>(b);
    const double size = std::max(std::abs(x), std::abs(y));
    lost |= size < kLimit ? 0 : 1;
    const double quotient = std::floor(x / y);
    const double result = kFunction == kRemainder ? x - quotient * y : quotient;
    return static_cast<T>(std::abs(result) < kLimit ? result : 0);  // Dividing by 0 gives 0.
  }
};

// A tile that the quick way cannot do is done again.
template <typename T, template <Function, bool> typename Kernel>
bool Divide(Function function, const Tile& a, const Tile& b, const StagedTile& out) {
  if (function == kRemainder) {
    return MapElements<T, Kernel<kRemainder, true>>(a, b, out) ||
           MapElements<T, Kernel<kRemainder, false>>(a, b, out);
  }
  return MapElements<T, Kernel<kFloorDivide, true>>(a, b, out) ||
         MapElements<T, Kernel<kFloorDivide, false>>(a, b, out);
}

template <typename T>
bool RoundOrDivide(Function function, const Tile& a, const Tile& b, const StagedTile& out) {
  if (function == kFloor) return MapElements<T, Whole<kFloor>>(a, b, out);
  if (function == kCeil) return MapElements<T, Whole<kCeil>>(a, b, out);
  if (function == kTrunc) return MapElements<T, Whole<kTrunc>>(a, b, out);
  if (function == kRint) return MapElements<T, Whole<kRint>>(a, b, out);
  return Divide<T, FloatDivision>(function, a, b, out);
}

bool DivisionKernel(Function function, DType dtype, const Tile& a, const Tile& b,
                    const StagedTile& out) {
  if (dtype == DType::kInt32) return Divide<int32_t, IntegerDivision>(function, a, b, out);
  if (dtype == DType::kInt64) return Divide<int64_t, IntegerDivision>(function, a, b, out);
  if (dtype == DType::kUint64) return Divide<uint64_t, IntegerDivision>(function, a, b, out);
  if (dtype == DType::kFloat32) return RoundOrDivide<float>(function, a, b, out);
  return RoundOrDivide<double>(function, a, b, out);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(DivisionKernel);

bool ApplyDivision(Function function, DType dtype, const Tile& a, const Tile& b,
                   const StagedTile& out) {
  return HWY_DYNAMIC_DISPATCH(DivisionKernel)(function, dtype, a, b, out);
}

}  // namespace tenfold::simd
#endif
