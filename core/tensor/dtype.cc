#include "tenfold/core/tensor/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tenfold {
namespace {

// A 16-bit IEEE-style format: a sign, an exponent and `kFractionBits` of fraction.
template <int kFractionBits>
struct HalfFormat {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr int kMinExponent = 1 - kBias;
  static constexpr uint16_t kSign = 0x8000;
  static constexpr uint16_t kFractionMask = (1 << kFractionBits) - 1;
  static constexpr uint16_t kInfinity = 0x7fff & ~kFractionMask;
  static constexpr uint16_t kQuietNan = kInfinity | (1 << (kFractionBits - 1));

  static uint16_t Round(double value) {
    if (std::isnan(value)) return kQuietNan;
    const auto bits = std::bit_cast<uint64_t>(value);
    const auto sign = static_cast<uint16_t>((bits >> 48) & kSign);
    const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023;
    if (exponent > kBias) return sign | kInfinity;
    if (exponent < kMinExponent - kFractionBits - 1) return sign;

    const int kept_exponent = std::max(exponent, kMinExponent);
    const int dropped = 52 - kFractionBits + (kept_exponent - exponent);
    const uint64_t significand = (bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1} << 52);
    const uint64_t odd = (significand >> dropped) & 1;
    const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
    // The leading bit, and any carry out of the rounding, add to the exponent field.
    const auto field = static_cast<uint64_t>(kept_exponent - kMinExponent) << kFractionBits;
    return sign | static_cast<uint16_t>(field + rounded);
  }

  static double Widen(uint16_t bits) {
    const double sign = (bits & kSign) != 0 ? -1.0 : 1.0;
    const int fraction = bits & kFractionMask;
    if ((bits & kInfinity) == kInfinity) {
      using Limits = std::numeric_limits<double>;
      return fraction != 0 ? Limits::quiet_NaN() : sign * Limits::infinity();
    }
    const int field = (bits & kInfinity) >> kFractionBits;
    const int significand = field == 0 ? fraction : fraction + (1 << kFractionBits);
    const int exponent = std::max(field, 1) - kBias - kFractionBits;
    return sign * significand * std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }
};

}  // namespace

DType Promote(DType a, DType b) {
  if (KindOf(a) > KindOf(b)) std::swap(a, b);
  if (a == b || a == DType::kBool) return b;
  // The size of the narrowest number, or part of one, of b's kind that holds every value of `a`.
  DTypeKind kind = KindOf(b);
  int64_t size = std::max(SizeOf(RealPartOf(a)), SizeOf(RealPartOf(b)));
  if (IsInteger(a) && !IsInteger(b)) {
    size = std::max(size, std::min<int64_t>(2 * SizeOf(a), 8));
    if (size == SizeOf(RealPartOf(b))) return b;
  } else if (IsInteger(b) && KindOf(a) != kind) {
    kind = DTypeKind::kSigned;
    size = std::max(SizeOf(a), 2 * SizeOf(b));
    if (size > 8) return DType::kFloat64;
  } else if (IsFloat(b)) {
    size = std::max<int64_t>(size, 4);
  }
  return std::ranges::find_if(kDTypes,
                              [&](const DTypeInfo& info) {
                                return info.kind == kind && SizeOf(RealPartOf(info.dtype)) == size;
                              })
      ->dtype;
}

Float16 Float16::FromDouble(double value) { return {HalfFormat<10>::Round(value)}; }
double Float16::ToDouble() const { return HalfFormat<10>::Widen(bits); }

Bfloat16 Bfloat16::FromDouble(double value) { return {HalfFormat<7>::Round(value)}; }
double Bfloat16::ToDouble() const { return HalfFormat<7>::Widen(bits); }

}  // namespace tenfold
