// Cast, of elementwise.h.
#include <cmath>
#include <limits>
#include <utility>

#include "tenfold/core/simd/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/cast.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

// With `kTruth`, all that is kept of a value is whether it is zero.
template <typename To, bool kTruth = false>
struct Converted {
  template <typename From, typename Bits>
  static HWY_INLINE To Of(From x, From /*unused*/, [[maybe_unused]] Bits& lost) {
    using Limits = std::numeric_limits<To>;
    if constexpr (kTruth) {
      return x != 0;
    } else if constexpr (std::is_floating_point_v<To>) {
      const auto rounded = static_cast<To>(x);
      return std::is_integral_v<From> || !std::isnan(rounded) ? rounded : Limits::quiet_NaN();
    } else if constexpr (std::is_floating_point_v<From>) {
      // One past the greatest is a power of two. The least less 1 may round to the least itself.
      constexpr auto kLeast = static_cast<From>(Limits::min());
      constexpr auto kEnd = static_cast<From>((Limits::max() >> 1) + 1) * 2;
      const bool fits = ((x > kLeast - 1) | (x == kLeast)) & (x < kEnd);
      lost |= fits ? 0 : 1;
      return static_cast<To>(fits ? x : 0);
    } else {
      const auto wrapped = static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse)
      lost |= std::cmp_equal(wrapped, x) ? 0 : 1;
      return wrapped;
    }
  }
};

// The bits of the nearest 16-bit float with `kFraction` bits of fraction. Adding a power of two,
// whose last place is the narrow float's, rounds and leaves the significand low down.
template <int kFraction>
HWY_INLINE hn::Vec<hn::Rebind<uint16_t, Doubles>> ToHalf(DoubleVector v, DoubleVector /*unused*/) {
  constexpr int kBias = (1 << (14 - kFraction)) - 1;
  constexpr int kShift = 52 - kFraction;
  const hn::RebindToUnsigned<Doubles> d_bits;
  const auto least_normal = PowerOfTwo(Splat(1 - kBias));
  const auto magnitude = hn::Min(hn::Abs(v), PowerOfTwo(Splat(kBias + 1)));
  const auto power = hn::Max(hn::And(magnitude, Splat(HUGE_VAL)), least_normal);
  const auto rounder = hn::Mul(power, Splat(uint64_t{1} << kShift));
  const auto significand = hn::Sub(BitsOf(hn::Add(magnitude, rounder)), BitsOf(rounder));
  const auto field = hn::ShiftRight<kShift>(hn::Sub(BitsOf(power), BitsOf(least_normal)));
  const auto sign = hn::ShiftLeft<15>(hn::ShiftRight<63>(BitsOf(v)));
  const auto nan = hn::Set(d_bits, uint64_t{4 * kBias + 3} << (kFraction - 1));
  return hn::TruncateTo(hn::Rebind<uint16_t, Doubles>(),
                        hn::IfThenElse(hn::RebindMask(d_bits, hn::Eq(v, v)),
                                       hn::Or(hn::Add(field, significand), sign), nan));
}

template <typename From>
bool CastFrom(const Tile& tile, DType to, const StagedTile& out) {
  return VisitDType(to, [&]<typename To>(std::type_identity<To>) {
    if constexpr (std::is_same_v<To, bool>) {
      return MapElements<From, Converted<uint8_t, true>>(tile, tile, out);
    } else if constexpr (std::is_arithmetic_v<To> && !std::is_same_v<To, From>) {
      return MapElements<From, Converted<To>>(tile, tile, out);
    } else {
      return false;
    }
  });
}

template <typename From>
bool CastFromNarrow(const Tile& tile, DType to, const StagedTile& out) {
  if (to == DType::kFloat64) return MapElements<From, Converted<double>>(tile, tile, out);
  if (to == DType::kFloat32) return MapElements<From, Converted<float>>(tile, tile, out);
  return MapElements<From, Converted<int32_t>>(tile, tile, out);
}

bool CastKernel(const Tile& tile, DType from, DType to, const StagedTile& out) {
  using enum DType;
  if (to == kFloat16) MapDoubles<uint16_t, ToHalf<10>>(tile, tile, out);
  if (to == kBfloat16) MapDoubles<uint16_t, ToHalf<7>>(tile, tile, out);
  if (to == kFloat16 || to == kBfloat16) return true;
  // clang-format off
  switch (from) {
    case kBool: return MapElements<uint8_t, Converted<int32_t, true>>(tile, tile, out);
    case kInt8: return CastFromNarrow<int8_t>(tile, to, out);
    case kUint8: return CastFromNarrow<uint8_t>(tile, to, out);
    case kInt16: return CastFromNarrow<int16_t>(tile, to, out);
    case kUint16: return CastFromNarrow<uint16_t>(tile, to, out);
    case kUint32: return MapElements<uint32_t, Converted<int64_t>>(tile, tile, out);
    case kInt32: return CastFrom<int32_t>(tile, to, out);
    case kInt64: return CastFrom<int64_t>(tile, to, out);
    case kUint64: return CastFrom<uint64_t>(tile, to, out);
    case kFloat32: return CastFrom<float>(tile, to, out);
    default: break;
  }
  // clang-format on
  if (to == kFloat64) return MapElements<double, Converted<double>>(tile, tile, out);
  return CastFrom<double>(tile, to, out);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(CastKernel);

bool Cast(const Tile& tile, DType from, DType to, const StagedTile& out) {
  return HWY_DYNAMIC_DISPATCH(CastKernel)(tile, from, to, out);
}

}  // namespace tenfold::simd
#endif
