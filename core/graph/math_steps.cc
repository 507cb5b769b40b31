#include "tenfold/core/graph/math_steps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tenfold/core/graph/missing_rule.h"

namespace tenfold::graph {
namespace {

// The same step, on other values.
StepInputs WithValues(StepInputs in, Nodes values) {
  in.values = std::move(values);
  return in;
}

absl::StatusOr<NodePtr> FloatPower(DType dtype, const StepInputs& in) {
  using enum simd::Function;
  const NodePtr& base = in.values[0];
  const double exponent = in.values[1]->is_number ? ToDouble(ValueOfNumber(*in.values[1])) : NAN;
  if (exponent == 1) return As(base, dtype, in);
  if (exponent == 0.5) return ComputeIn(kSqrt, dtype, WithValues(in, {base}));
  if (exponent != -1) return ComputeIn(kPower, dtype, in);
  return ComputeIn(kDivide, dtype, WithValues(in, {Filled(1.0, dtype, base->shape), base}));
}

// By repeated multiplication, whose roundings NumPy's round has too.
double PowerOfTen(double exponent) {
  double power = 1;
  for (int done = 0; done < exponent && std::isfinite(power); ++done) power *= 10;
  return power;
}

// A Python integer beyond that end of the tensor's dtype is no bound at all.
bool IsIdleBound(const Node& bound, DType dtype, bool is_upper) {
  if (!bound.is_number || !IsInteger(bound.dtype) || !IsInteger(dtype) || dtype == DType::kBool) {
    return false;
  }
  const uint64_t bits = is_upper ? BitsOfHighest(dtype) : BitsOfLowest(dtype);
  const Scalar end = LoadScalar(dtype, reinterpret_cast<const std::byte*>(&bits));
  const std::partial_ordering order = CompareReal(ValueOfNumber(bound), end);
  return is_upper ? std::is_gteq(order) : std::is_lteq(order);
}

// The factor is itself a quotient in float32 or float64, and a 16-bit float is rounded only after.
absl::StatusOr<NodePtr> Rescale(const StepInputs& in, double above, double below) {
  const DType dtype = FloatDType(in);
  const DType wide = simd::ComputedIn(dtype);
  const double factor = wide == DType::kFloat64
                            ? above / below
                            : static_cast<float>(above) / static_cast<float>(below);
  const NodePtr& x = in.values[0];
  return Cast(Compute(simd::Function::kMultiply, {Cast(x, wide), Filled(factor, wide, x->shape)}),
              dtype);
}

}  // namespace

absl::StatusOr<NodePtr> Power(const StepInputs& in) {
  using enum simd::Function;
  const DType dtype = NumericDType(in);
  const NodePtr& base = in.values[0];
  const NodePtr& exponent = in.values[1];
  if (exponent->is_number && ToDouble(ValueOfNumber(*exponent)) == 2) {
    return ComputeIn(kMultiply, dtype, WithValues(in, {base, base}));
  }
  if (IsFloat(dtype)) return FloatPower(dtype, in);
  if (exponent->is_number && ToDouble(ValueOfNumber(*exponent)) < 0) {
    return in.Refuse("of an integer takes no negative exponent; make the base a float with astype");
  }
  if (exponent->is_number || KindOf(exponent->dtype) != DTypeKind::kSigned) {
    return ComputeIn(kPower, dtype, in);
  }
  TENFOLD_ASSIGN_OR_RETURN(const NodePtr checked,
                           ComputeIn(kAsExponent, dtype, WithValues(in, {exponent})));
  return ComputeIn(kPower, dtype, WithValues(in, {base, checked}));
}

// Scales by a power of ten, rounds to a whole number and scales back, each in the tensor's dtype.
absl::StatusOr<NodePtr> Round(const StepInputs& in) {
  using enum simd::Function;
  const NodePtr& x = in.values[0];
  if (!in.values[1]->is_number || !IsInteger(in.values[1]->dtype)) {
    return in.Refuse("takes its decimals as a whole number, not as a tensor or a float");
  }
  const double decimals = ToDouble(ValueOfNumber(*in.values[1]));
  if (x->dtype == DType::kBool && decimals != 0) return in.Refuse("takes no decimals for bools");
  if (x->dtype != DType::kBool && IsInteger(x->dtype) && decimals >= 0) return x;
  if (decimals == 0) {
    const StepInputs alone = WithValues(in, {x});
    return ComputeIn(kRint, FloatDType(alone), alone);
  }
  const DType dtype = IsFloat(x->dtype) ? x->dtype : DType::kFloat64;
  const NodePtr scale = Filled(PowerOfTen(std::abs(decimals)), dtype, x->shape);
  TENFOLD_ASSIGN_OR_RETURN(NodePtr value, ComputeIn(decimals > 0 ? kMultiply : kDivide, dtype,
                                                    WithValues(in, {x, scale})));
  TENFOLD_ASSIGN_OR_RETURN(value, ComputeIn(kRint, dtype, WithValues(in, {value})));
  TENFOLD_ASSIGN_OR_RETURN(
      value, ComputeIn(decimals > 0 ? kDivide : kMultiply, dtype, WithValues(in, {value, scale})));
  // By way of int64, so that a narrower integer can wrap.
  if (IsInteger(x->dtype) && SizeOf(x->dtype) < 8) value = Cast(value, DType::kInt64, in.missing);
  return Cast(value, x->dtype, in.missing);
}

// The tensor is each kernel's second operand, which is the one that it keeps of two zeros.
absl::StatusOr<NodePtr> Clip(const StepInputs& in) {
  Nodes values = in.values;
  const NodePtr& x = in.values[0];
  if (IsIdleBound(*values[1], x->dtype, /*is_upper=*/false)) values[1] = x;
  if (IsIdleBound(*values[2], x->dtype, /*is_upper=*/true)) values[2] = x;
  const DType dtype = CommonDType(values);
  TENFOLD_ASSIGN_OR_RETURN(NodePtr clipped, As(x, dtype, in));
  clipped = Cast(clipped, simd::ComputedIn(dtype));
  for (const bool is_upper : {false, true}) {
    const NodePtr& given = in.values[is_upper ? 2 : 1];
    if (values[is_upper ? 2 : 1] != given) continue;
    TENFOLD_ASSIGN_OR_RETURN(const NodePtr bound, As(given, dtype, in));
    clipped = Compute(is_upper ? simd::Function::kMinimum : simd::Function::kMaximum,
                      {Cast(bound, clipped->dtype), clipped});
  }
  return Cast(clipped, dtype);
}

absl::StatusOr<NodePtr> ToRadians(const StepInputs& in) {
  return Rescale(in, std::numbers::pi, 180);
}

absl::StatusOr<NodePtr> ToDegrees(const StepInputs& in) {
  return Rescale(in, 180, std::numbers::pi);
}

// A narrow integer is shifted in a wider one, so the bits that have left it are then dropped.
absl::StatusOr<NodePtr> ShiftLeft(const StepInputs& in) {
  using enum simd::Function;
  const DType dtype = NumericDType(in);
  const DType wide = simd::ComputedIn(dtype);
  TENFOLD_ASSIGN_OR_RETURN(const NodePtr x, As(in.values[0], dtype, in));
  TENFOLD_ASSIGN_OR_RETURN(const NodePtr count, As(in.values[1], dtype, in));
  NodePtr shifted = Compute(kShiftLeft, {Cast(x, wide), Cast(count, wide)});
  if (wide == dtype) return shifted;
  if (KindOf(dtype) == DTypeKind::kUnsigned) {
    return Cast(Compute(kAnd, {shifted, Filled(BitsOfHighest(dtype), wide, x->shape)}), dtype);
  }
  const NodePtr spare = Filled(8 * (SizeOf(wide) - SizeOf(dtype)), wide, x->shape);
  return Cast(Compute(kShiftRight, {Compute(kShiftLeft, {shifted, spare}), spare}), dtype);
}

}  // namespace tenfold::graph
