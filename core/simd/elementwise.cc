#include "tenfold/core/simd/elementwise.h"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/elementwise.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
using DBits = hn::RebindToUnsigned<D>;
using V = hn::Vec<D>;
constexpr int64_t kLanes = hn::MaxLanes(D());
// Highway's emulated targets stop at the greatest float instead of overflowing.
constexpr bool kDemotionFollowsIeee = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

HWY_INLINE V Set(double value) { return hn::Set(D(), value); }
HWY_INLINE auto BitsOf(V v) { return hn::BitCast(DBits(), v); }

HWY_INLINE V Load(Operand operand, int64_t index) {
  return hn::Load(D(), operand.values + (index & (operand.uniform ? 0 : -1)));
}

// Adding 2^52 leaves a small integer in the low bits.
HWY_INLINE V PowerOfTwo(V exponent) {
  return hn::BitCast(D(), hn::ShiftLeft<52>(BitsOf(hn::Add(exponent, Set(0x1p52 + 1023)))));
}

HWY_INLINE V ExponentOf(V v) {
  const V field = hn::BitCast(D(), hn::ShiftRight<52>(BitsOf(hn::Abs(v))));
  return hn::Sub(hn::Or(field, Set(0x1p52)), Set(0x1p52 + 1023));
}

// Three factors reach from the least subnormal to beyond the greatest number.
HWY_INLINE V Scale(V v, V exponent) {
  exponent = hn::Min(hn::Max(exponent, Set(-3000)), Set(3000));
  const V third = hn::Sub(hn::Add(hn::Mul(exponent, Set(1.0 / 3)), Set(0x1.8p52)), Set(0x1.8p52));
  const V power = PowerOfTwo(third);
  const V rest = PowerOfTwo(hn::Sub(exponent, hn::Add(third, third)));
  return hn::Mul(hn::Mul(hn::Mul(v, power), power), rest);
}

// Squaring e^(v / 2) carries the result through the subnormals to zero.
HWY_INLINE V Exp(V v) {
  const V root = ExpUpToEight(D(), hn::Mul(v, Set(0.5)));
  return hn::IfThenElse(hn::Eq(v, v), hn::Mul(root, root), v);
}

template <Function kFunction>
HWY_INLINE V Compute(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  using enum Function;
  if constexpr (kFunction == kAdd) return hn::Add(a, b);
  if constexpr (kFunction == kSubtract) return hn::Sub(a, b);
  if constexpr (kFunction == kMultiply) return hn::Mul(a, b);
  if constexpr (kFunction == kDivide) return hn::Div(a, b);
  if constexpr (kFunction == kWeigh) return hn::IfThenZeroElse(hn::Eq(a, Set(0)), hn::Mul(a, b));
  if constexpr (kFunction == kEqual) return hn::IfThenElseZero(hn::Eq(a, b), Set(1));
  if constexpr (kFunction == kLess) return hn::IfThenElseZero(hn::Lt(a, b), Set(1));
  if constexpr (kFunction == kSelect) return hn::IfThenElse(hn::Eq(a, Set(0)), c, b);
  if constexpr (kFunction == kExp) return Exp(a);
  if constexpr (kFunction == kExponent) return ExponentOf(a);
  if constexpr (kFunction == kScale) return Scale(a, b);
}

template <Function kFunction>
void Map(const std::array<Operand, 3>& operands, int64_t count, double* out) {
  const auto [a, b, c] = operands;
  HWY_UNROLL(2)
  for (int64_t index = 0; index < count; index += kLanes) {
    hn::Store(Compute<kFunction>(Load(a, index), Load(b, index), Load(c, index)), D(), out + index);
  }
}

void ApplyKernel(Function function, const std::array<Operand, 3>& operands, int64_t count,
                 double* out) {
  using enum Function;
  // In the order of the enum.
  static constexpr std::array kMaps = {Map<kAdd>,   Map<kSubtract>, Map<kMultiply>, Map<kDivide>,
                                       Map<kWeigh>, Map<kEqual>,    Map<kLess>,     Map<kSelect>,
                                       Map<kExp>,   Map<kExponent>, Map<kScale>};
  kMaps[static_cast<size_t>(function)](operands, count, out);
}

// The bits of the nearest float that has `kBits` bits, `kFraction` of them the fraction. Adding a
// power of two, whose last place is the narrow float's, rounds and leaves the significand low down.
template <int kBits, int kFraction>
HWY_INLINE auto RoundedBits(V v) {
  constexpr int kBias = (1 << (kBits - kFraction - 2)) - 1;
  constexpr int kShift = 52 - kFraction;
  const V least_normal = PowerOfTwo(Set(1 - kBias));
  const V magnitude = hn::Min(hn::Abs(v), PowerOfTwo(Set(kBias + 1)));
  const V power = hn::Max(hn::And(magnitude, Set(HUGE_VAL)), least_normal);
  const V rounder = hn::Mul(power, Set(uint64_t{1} << kShift));
  const auto significand = hn::Sub(BitsOf(hn::Add(magnitude, rounder)), BitsOf(rounder));
  const auto field = hn::ShiftRight<kShift>(hn::Sub(BitsOf(power), BitsOf(least_normal)));
  const auto sign = hn::ShiftLeft<kBits - 1>(hn::ShiftRight<63>(BitsOf(v)));
  const auto nan = hn::Set(DBits(), uint64_t{4 * kBias + 3} << (kFraction - 1));
  return hn::IfThenElse(hn::RebindMask(DBits(), hn::Eq(v, v)),
                        hn::Or(hn::Add(field, significand), sign), nan);
}

template <DType kDType>
HWY_INLINE void StoreNarrowed(V v, std::byte* out) {
  using Word = hwy::UnsignedFromSize<SizeOf(kDType)>;
  const hn::Rebind<Word, D> d_word;
  Word* words = reinterpret_cast<Word*>(out);
  if constexpr (kDType == DType::kFloat64) {
    const V nan = Set(std::numeric_limits<double>::quiet_NaN());
    hn::StoreU(BitsOf(hn::IfThenElse(hn::Eq(v, v), v, nan)), d_word, words);
  } else if constexpr (kDType == DType::kFloat32 && kDemotionFollowsIeee) {
    const hn::Rebind<float, D> d_float;
    const auto floats = hn::DemoteTo(d_float, v);
    const auto nan = hn::Set(d_float, std::numeric_limits<float>::quiet_NaN());
    hn::StoreU(hn::BitCast(d_word, hn::IfThenElse(hn::Eq(floats, floats), floats, nan)), d_word,
               words);
  } else if constexpr (kDType == DType::kBool) {
    const auto is_zero = hn::RebindMask(DBits(), hn::Eq(v, Set(0)));
    hn::StoreU(hn::TruncateTo(d_word, hn::IfThenZeroElse(is_zero, hn::Set(DBits(), 1))), d_word,
               words);
  } else {
    constexpr int kFraction = kDType == DType::kFloat32 ? 23 : kDType == DType::kFloat16 ? 10 : 7;
    hn::StoreU(hn::TruncateTo(d_word, RoundedBits<8 * sizeof(Word), kFraction>(v)), d_word, words);
  }
}

template <DType kDType>
void NarrowTo(Operand operand, int64_t count, std::byte* out) {
  constexpr int64_t kSize = SizeOf(kDType);
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    StoreNarrowed<kDType>(Load(operand, index), out + index * kSize);
  }
  if (index == count) return;
  alignas(kVectorBytes) std::array<std::byte, kVectorBytes> last;
  StoreNarrowed<kDType>(Load(operand, index), last.data());
  std::copy_n(last.data(), (count - index) * kSize, out + index * kSize);
}

void NarrowKernel(Operand operand, int64_t count, DType dtype, std::byte* out) {
  if (dtype == DType::kBool) return NarrowTo<DType::kBool>(operand, count, out);
  if (dtype == DType::kFloat16) return NarrowTo<DType::kFloat16>(operand, count, out);
  if (dtype == DType::kBfloat16) return NarrowTo<DType::kBfloat16>(operand, count, out);
  if (dtype == DType::kFloat32) return NarrowTo<DType::kFloat32>(operand, count, out);
  NarrowTo<DType::kFloat64>(operand, count, out);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(ApplyKernel);
HWY_EXPORT(NarrowKernel);

void Apply(Function function, const std::array<Operand, 3>& operands, int64_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(ApplyKernel)(function, operands, count, out);
}

void Narrow(Operand operand, int64_t count, DType dtype, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(NarrowKernel)(operand, count, dtype, out);
}

}  // namespace tenfold::simd
#endif
