#include "tenfold/core/simd/elementwise.h"

#include <array>
#include <bit>
#include <cmath>

#include "tenfold/core/simd/division.h"
#include "tenfold/core/simd/transcendental.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/elementwise.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/map-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using enum Function;

// By repeated squaring. The base is squared only if the result will have that factor.
template <typename T, typename Bits>
HWY_INLINE T IntegerPower(T base, Bits exponent, Bits& lost) {
  T power = (exponent & 1) != 0 ? base : 1;
  while ((exponent >>= 1) != 0) {
    lost |= __builtin_mul_overflow(base, base, &base) ? 1 : 0;
    if ((exponent & 1) != 0) lost |= __builtin_mul_overflow(power, base, &power) ? 1 : 0;
  }
  return power;
}

template <Function kFunction>
struct Arithmetic {
  template <typename T, typename Bits>
  static HWY_INLINE auto Of(T a, [[maybe_unused]] T b, [[maybe_unused]] Bits& lost) {
    if constexpr (kFunction == kEqual) {
      return static_cast<uint8_t>(a == b);
    } else if constexpr (kFunction == kLess) {
      return static_cast<uint8_t>(a < b);
    } else if constexpr (kFunction == kLessEqual) {
      return static_cast<uint8_t>(a <= b);
    } else if constexpr (kFunction == kMinimum) {
      return (a < b) | (a != a) ? a : b;  // NOLINT(misc-redundant-expression): NaN.
    } else if constexpr (kFunction == kMaximum) {
      return (a > b) | (a != a) ? a : b;  // NOLINT(misc-redundant-expression): NaN.
    } else if constexpr (kFunction == kSign) {
      return a > 0 ? T{1} : a == 0 ? T{0} : a <= 0 ? static_cast<T>(-1) : a;
    } else if constexpr (std::is_floating_point_v<T>) {
      return OfFloats(a, b);
    } else if constexpr (sizeof(T) == 1) {
      return static_cast<T>(kFunction == kAnd   ? (a != 0) & (b != 0)
                            : kFunction == kOr  ? (a | b) != 0
                            : kFunction == kXor ? (a != 0) != (b != 0)
                                                : a == 0);
    } else {
      return OfIntegers(a, b, lost);
    }
  }

  template <typename T>
  static HWY_INLINE T OfFloats(T a, T b) {
    if (kFunction == kAdd) return a + b;
    if (kFunction == kSubtract) return a - b;
    if (kFunction == kMultiply) return a * b;
    if (kFunction == kDivide) return a / b;
    if (kFunction == kWeigh) return a == 0 ? 0 : a * b;
    if (kFunction == kSqrt) return std::sqrt(a);
    if (kFunction == kMinimumNumber) return (a < b) | std::isnan(b) ? a : b;
    if (kFunction == kMaximumNumber) return (a > b) | std::isnan(b) ? a : b;
    if (kFunction == kCopySign) return std::copysign(a, b);
    return kFunction == kAbs ? std::abs(a) : -a;
  }

  template <typename T, typename Bits>
  static HWY_INLINE T OfIntegers(T a, T b, Bits& lost) {
    constexpr int kSign = 8 * sizeof(T) - 1;
    const auto x = static_cast<Bits>(a);
    const auto y = static_cast<Bits>(b);
    if (kFunction == kAnd) return a & b;
    if (kFunction == kOr) return a | b;
    if (kFunction == kXor) return a ^ b;
    if (kFunction == kNot) return ~a;
    if (kFunction == kShiftLeft) return y > kSign ? 0 : static_cast<T>(x << (y & kSign));
    if (kFunction == kShiftRight) {
      const T shifted = a >> (y > kSign ? kSign : y);
      return std::is_signed_v<T> || y <= kSign ? shifted : 0;
    }
    if (kFunction == kPower) return IntegerPower(a, y, lost);
    if (kFunction == kAsExponent) {
      lost |= x >> kSign;
      return a;
    }
    if (kFunction == kNegate) return Arithmetic<kSubtract>::OfIntegers(T{0}, a, lost);
    if (kFunction == kAbs) {
      if (!std::is_signed_v<T>) return a;
      const Bits magnitude = (x >> kSign) != 0 ? 0 - x : x;
      lost |= magnitude >> kSign;
      return static_cast<T>(magnitude);
    }
    if (kFunction == kMultiply) {
      lost |= __builtin_mul_overflow(a, b, &a) ? 1 : 0;
      return a;
    }
    const Bits z = kFunction == kAdd ? x + y : x - y;
    if (std::is_signed_v<T>) {
      lost |= ((x ^ z) & (kFunction == kAdd ? y ^ z : x ^ y)) >> kSign;
    } else {
      lost |= (kFunction == kAdd ? z < x : x < y) ? 1 : 0;
    }
    return static_cast<T>(z);
  }
};

template <typename T, Function... kFunctions>
bool ApplyOneOf(Function function, const Tile& a, const Tile& b, const StagedTile& out) {
  bool fits = true;
  (..., (function == kFunctions && (fits = MapElements<T, Arithmetic<kFunctions>>(a, b, out))));
  return fits;
}

template <typename T, Function... kMore>
bool ApplyTo(Function function, const Tile& a, const Tile& b, const StagedTile& out) {
  return ApplyOneOf<T, kAdd, kSubtract, kMultiply, kMinimum, kMaximum, kNegate, kAbs, kEqual, kLess,
                    kLessEqual, kSign, kMore...>(function, a, b, out);
}

template <typename T, Function... kMore>
bool ApplyToIntegers(Function function, const Tile& a, const Tile& b, const StagedTile& out) {
  return ApplyTo<T, kAnd, kOr, kXor, kNot, kShiftLeft, kShiftRight, kPower, kMore...>(function, a,
                                                                                      b, out);
}

template <typename T, Function... kMore>
bool ApplyToFloats(Function function, const Tile& a, const Tile& b, const StagedTile& out) {
  return ApplyTo<T, kDivide, kSqrt, kMinimumNumber, kMaximumNumber, kCopySign, kMore...>(function,
                                                                                         a, b, out);
}

// An element of 16 bytes is chosen as two of 8.
template <typename T, int kParts = 1>
HWY_NOINLINE void Choose(const Tile conditions, const Tile yes, const Tile no,
                         const StagedTile& out) {
  constexpr int64_t kSize = kParts * sizeof(T);
  constexpr int64_t kStretch = kRepeatedBytes / kSize;
  const int64_t length = out.tile.length;
  const int64_t condition_step = ColumnStep(conditions, out);
  const int64_t yes_step = ColumnStep(yes, out) * kSize;
  const int64_t no_step = ColumnStep(no, out) * kSize;
  for (int64_t line = 0; line < out.tile.lines; ++line) {
    for (int64_t column = 0; column < length; column += kStretch) {
      const std::byte* truths = conditions.data + line * conditions.pitch + column * condition_step;
      const std::byte* first = yes.data + line * yes.pitch + column * yes_step;
      const std::byte* second = no.data + line * no.pitch + column * no_step;
      T* __restrict results = out.Line<T>(line) + column * kParts;
      const int64_t count = std::min(kStretch, length - column) * kParts;
#pragma GCC ivdep
      for (int64_t i = 0; i < count; ++i) {
        const T if_true = LoadElement<T>(first, i);
        const T if_false = LoadElement<T>(second, i);
        results[i] = LoadElement<uint8_t>(truths, i / kParts) != 0 ? if_true : if_false;
      }
    }
  }
}

HWY_INLINE DoubleVector ExponentOf(DoubleVector v, DoubleVector /*unused*/) {
  const auto field = hn::BitCast(Doubles(), hn::ShiftRight<52>(BitsOf(hn::Abs(v))));
  return hn::Sub(hn::Or(field, Splat(0x1p52)), Splat(0x1p52 + 1023));
}

// Three factors reach from the least subnormal to beyond the greatest number.
HWY_INLINE DoubleVector Scale(DoubleVector v, DoubleVector exponent) {
  exponent = hn::Min(hn::Max(exponent, Splat(-3000)), Splat(3000));
  const auto third =
      hn::Sub(hn::Add(hn::Mul(exponent, Splat(1.0 / 3)), Splat(0x1.8p52)), Splat(0x1.8p52));
  const auto power = PowerOfTwo(third);
  const auto rest = PowerOfTwo(hn::Sub(exponent, hn::Add(third, third)));
  return hn::Mul(hn::Mul(hn::Mul(v, power), power), rest);
}

// Squaring e^(v / 2) carries the result through the subnormals to zero.
HWY_INLINE DoubleVector Exp(DoubleVector v, DoubleVector /*unused*/) {
  const auto root = ExpUpToEight(Doubles(), hn::Mul(v, Splat(0.5)));
  return hn::IfThenElse(hn::Eq(v, v), hn::Mul(root, root), v);
}

bool ApplyKernel(Function function, DType dtype, std::span<const Tile> operands,
                 const StagedTile& out) {
  const Tile& a = operands.front();
  const Tile& b = operands.back();
  if (function == kSelect) {
    static constexpr std::array kBySize = {Choose<uint8_t>, Choose<uint16_t>, Choose<uint32_t>,
                                           Choose<uint64_t>, Choose<uint64_t, 2>};
    kBySize[std::countr_zero(static_cast<uint64_t>(SizeOf(dtype)))](a, operands[1], b, out);
    return true;
  }
  if (function == kExp) MapDoubles<double, Exp>(a, b, out);
  if (function == kExponent) MapDoubles<double, ExponentOf>(a, b, out);
  if (function == kScale) MapDoubles<double, Scale>(a, b, out);
  switch (dtype) {
    case DType::kBool:
      return ApplyOneOf<uint8_t, kAnd, kOr, kXor, kNot>(function, a, b, out);
    case DType::kInt32:
      return ApplyToIntegers<int32_t, kAsExponent>(function, a, b, out);
    case DType::kInt64:
      return ApplyToIntegers<int64_t, kAsExponent>(function, a, b, out);
    case DType::kUint64:
      return ApplyToIntegers<uint64_t>(function, a, b, out);
    case DType::kFloat32:
      return ApplyToFloats<float>(function, a, b, out);
    default:
      return ApplyToFloats<double, kWeigh>(function, a, b, out);
  }
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(ApplyKernel);

bool Apply(Function function, DType dtype, std::span<const Tile> operands, const StagedTile& out) {
  using enum Function;
  if (function >= kExponential || (function == kPower && IsFloat(dtype))) {
    ApplyTranscendental(function, dtype, operands.front(), operands.back(), out);
    return true;
  }
  if (function == kFloorDivide || function == kRemainder ||
      (function >= kFloor && function <= kRint)) {
    return ApplyDivision(function, dtype, operands.front(), operands.back(), out);
  }
  return HWY_DYNAMIC_DISPATCH(ApplyKernel)(function, dtype, operands, out);
}

}  // namespace tenfold::simd
#endif
