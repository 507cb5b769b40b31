// Float64 goes to SLEEF. Near the ends of the range SLEEF misses its bound, and its versions
// differ, so those arguments go another way. Float32 is computed in float64 and rounded.
#include "tenfold/core/simd/transcendental.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/transcendental.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/float32_math-inl.h"
#include "tenfold/core/simd/map-inl.h"
#include "tenfold/core/simd/sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using enum Function;

// SLEEF 3.5 overflows a little too soon. So far out, e^x - 1 is the same.
HWY_INLINE DoubleVector Exponential(DoubleVector x) {
  const auto is_far = hn::Gt(x, Splat(709));
  const auto usual = sleef::exp_u10(x);
  return hn::AllFalse(Doubles(), is_far) ? usual
                                         : hn::IfThenElse(is_far, sleef::expm1_u10(x), usual);
}

// SLEEF 3.5 gives infinity above 1e307.
HWY_INLINE DoubleVector Log1p(DoubleVector x) {
  const auto is_far = hn::Gt(x, Splat(1e300));
  const auto usual = sleef::log1p_u10(x);
  return hn::AllFalse(Doubles(), is_far) ? usual : hn::IfThenElse(is_far, sleef::log_u10(x), usual);
}

// For a function with f(x) = x + O(x^2), whose steps would lose bits to underflow.
template <auto kOf>
HWY_INLINE DoubleVector ItselfNearZero(DoubleVector x) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0x1p-54)), x, kOf(x));
}

// SLEEF 3.5 overflows a little too soon. There, x^y is x^(y - d) * (1 + expm1(d ln x)) for a small
// d.
HWY_INLINE DoubleVector Power(DoubleVector x, DoubleVector y) {
  const auto usual = sleef::pow_u10(x, y);
  const auto is_far = hn::Gt(hn::Abs(usual), Splat(0x1.ffffp1023));
  if (hn::AllFalse(Doubles(), is_far)) return usual;
  const auto most = hn::Mul(y, Splat(1 - 0x1p-20));
  const auto less = sleef::pow_u10(hn::Abs(x), most);
  const auto rest = sleef::expm1_u10(hn::Mul(hn::Sub(y, most), sleef::log_u10(hn::Abs(x))));
  const auto whole = hn::Add(less, hn::Mul(less, rest));
  return hn::IfThenElse(hn::And(is_far, hn::Eq(whole, whole)), hn::CopySign(whole, usual), usual);
}

// A power of two that brings the larger of the two away from the ends of the range.
HWY_INLINE DoubleVector ScaleFor(DoubleVector x, DoubleVector y) {
  const auto size = hn::Add(hn::Abs(x), hn::Abs(y));
  return hn::IfThenElse(hn::Gt(size, Splat(0x1p500)), Splat(0x1p-256),
                        hn::IfThenElse(hn::Lt(size, Splat(0x1p-500)), Splat(0x1p256), Splat(1)));
}

HWY_INLINE DoubleVector Hypot(DoubleVector x, DoubleVector y) {
  const auto scale = ScaleFor(x, y);
  return hn::Div(sleef::hypot_u05(hn::Mul(x, scale), hn::Mul(y, scale)), scale);
}

// A tiny angle is its tangent.
HWY_INLINE DoubleVector Arctan2(DoubleVector y, DoubleVector x) {
  const auto scale = ScaleFor(x, y);
  const auto tangent = hn::Div(y, x);
  const auto is_tiny = hn::And(hn::Gt(x, Splat(0)), hn::Lt(hn::Abs(tangent), Splat(0x1p-30)));
  return hn::IfThenElse(is_tiny, tangent, sleef::atan2_u10(hn::Mul(y, scale), hn::Mul(x, scale)));
}

template <typename T, auto kOf>
HWY_INLINE hn::Vec<hn::Rebind<T, Doubles>> ResultOf(DoubleVector a,
                                                    [[maybe_unused]] DoubleVector b) {
  DoubleVector result;
  if constexpr (requires { kOf(a); }) {
    result = kOf(a);
  } else {
    result = kOf(a, b);
  }
  result = hn::IfThenElse(hn::Eq(result, result), result, Splat(NAN));
  if constexpr (std::is_same_v<T, double>) {
    return result;
  } else {
    return hn::DemoteTo(hn::Rebind<T, Doubles>(), result);
  }
}

using TileKernel = void (*)(Tile, Tile, const StagedTile&);

template <typename T, auto kOf>
constexpr TileKernel kByVectors = MapDoubles<T, ResultOf<T, kOf>, T>;

template <Function kFunction>
void ByElements(const Tile a, const Tile b, const StagedTile& out) {
  MapElements<float, Float32Math<kFunction>>(a, b, out);
}

// clang-format off
TileKernel KernelOfDoubles(Function function) {
  switch (function) {
    case kExponential: return kByVectors<double, Exponential>;
    case kExpm1: return kByVectors<double, ItselfNearZero<sleef::expm1_u10>>;
    case kLog: return kByVectors<double, sleef::log_u10>;
    case kLog1p: return kByVectors<double, ItselfNearZero<Log1p>>;
    case kLog2: return kByVectors<double, sleef::log2_u10>;
    case kLog10: return kByVectors<double, sleef::log10_u10>;
    case kSin: return kByVectors<double, ItselfNearZero<sleef::sin_u10>>;
    case kCos: return kByVectors<double, sleef::cos_u10>;
    case kTan: return kByVectors<double, ItselfNearZero<sleef::tan_u10>>;
    case kArcsin: return kByVectors<double, ItselfNearZero<sleef::asin_u10>>;
    case kArccos: return kByVectors<double, sleef::acos_u10>;
    case kArctan: return kByVectors<double, ItselfNearZero<sleef::atan_u10>>;
    case kTanh: return kByVectors<double, ItselfNearZero<sleef::tanh_u10>>;
    case kArctan2: return kByVectors<double, Arctan2>;
    case kHypot: return kByVectors<double, Hypot>;
    default: return kByVectors<double, Power>;
  }
}

TileKernel KernelOfFloats(Function function) {
  switch (function) {
    case kExponential: return ByElements<kExponential>;
    case kExpm1: return ByElements<kExpm1>;
    case kLog: return ByElements<kLog>;
    case kLog1p: return ByElements<kLog1p>;
    case kLog2: return ByElements<kLog2>;
    case kLog10: return ByElements<kLog10>;
    case kSin: return kByVectors<float, sleef::sin_u35>;
    case kCos: return kByVectors<float, sleef::cos_u35>;
    case kTan: return kByVectors<float, sleef::tan_u35>;
    case kArcsin: return kByVectors<float, sleef::asin_u35>;
    case kArccos: return kByVectors<float, sleef::acos_u35>;
    case kArctan: return kByVectors<float, sleef::atan_u35>;
    case kTanh: return ByElements<kTanh>;
    case kArctan2: return kByVectors<float, sleef::atan2_u35>;
    case kHypot: return ByElements<kHypot>;
    default: return ByElements<kPower>;
  }
}
// clang-format on

void TranscendentalKernel(Function function, DType dtype, const Tile& a, const Tile& b,
                          const StagedTile& out) {
  (dtype == DType::kFloat32 ? KernelOfFloats(function) : KernelOfDoubles(function))(a, b, out);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(TranscendentalKernel);

void ApplyTranscendental(Function function, DType dtype, const Tile& a, const Tile& b,
                         const StagedTile& out) {
  HWY_DYNAMIC_DISPATCH(TranscendentalKernel)(function, dtype, a, b, out);
}

}  // namespace tenfold::simd
#endif
