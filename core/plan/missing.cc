#include "tenfold/core/plan/missing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_format.h"

namespace tenfold {
namespace {

std::pair<Scalar, Scalar> IntegerLimits(DType dtype) {
  const uint64_t ones = ~uint64_t{0} >> (dtype == DType::kBool ? 63 : 64 - 8 * SizeOf(dtype));
  if (KindOf(dtype) != DTypeKind::kSigned) return {uint64_t{0}, ones};
  return {static_cast<int64_t>(~(ones >> 1)), ones >> 1};
}

bool IsAbove(const Scalar& a, const Scalar& b) { return std::is_gt(CompareReal(a, b)); }

// The nearest whole number on one side. Integers are whole already.
Scalar Whole(const Scalar& value, bool up) {
  if (std::holds_alternative<int64_t>(value) || std::holds_alternative<uint64_t>(value))
    return value;
  return up ? std::ceil(ToDouble(value)) : std::floor(ToDouble(value));
}

// Whether rounding made a part of a finite number infinite, or a part of a nonzero one zero.
bool LeftTheRange(const Scalar& value, const Element& element, DType dtype) {
  const auto parts = [](const Scalar& scalar) {
    const auto* number = std::get_if<std::complex<double>>(&scalar);
    return number != nullptr ? *number : std::complex<double>(ToDouble(scalar));
  };
  const auto left = [](double before, double after) {
    return before != after && (after == 0 || std::isinf(after));
  };
  const std::complex<double> given = parts(value);
  const std::complex<double> rounded = parts(LoadScalar(dtype, element.data()));
  return left(given.real(), rounded.real()) || left(given.imag(), rounded.imag());
}

// Rounds to nearest, unless that lets in an infinity or a zero that the bound excludes.
Element BoundElement(const Scalar& bound, DType dtype, bool is_lower) {
  Element element = ToElement(bound, dtype).value_or(Element{});
  const double rounded = ToDouble(LoadScalar(dtype, element.data()));
  const bool outward = is_lower ? rounded < ToDouble(bound) : rounded > ToDouble(bound);
  if (outward && LeftTheRange(bound, element, dtype)) {
    uint64_t bits = 0;
    std::memcpy(&bits, element.data(), sizeof(bits));
    bits = rounded == 0 ? bits + 1 : bits - 1;  // The nearest finite, nonzero value of that sign.
    std::memcpy(element.data(), &bits, sizeof(bits));
  }
  return element;
}

bool IsEmptyRange(const MissingPlan& plan, DType dtype) {
  return plan.valid_min && plan.valid_max &&
         IsAbove(LoadScalar(dtype, plan.valid_min->data()),
                 LoadScalar(dtype, plan.valid_max->data()));
}

// As both bounds, these keep no value. Float64 has no empty range, since it holds every bound.
constexpr double kBetweenIntegers = 0.5;
constexpr double kBetweenNarrowFloats = 1e-300;

absl::Status CheckBound(const std::optional<Scalar>& bound, DType dtype, std::string_view field) {
  if (!bound) return absl::OkStatus();
  if (IsComplex(dtype)) {
    return InvalidField(
        field, std::string(NameOf(dtype)) + " input has no valid range; use fill values or a mask");
  }
  if (IsNan(*bound) || !ToElement(*bound, DType::kFloat64)) {
    return InvalidField(field, FormatScalar(*bound) + " is not a bound; give a real number");
  }
  return absl::OkStatus();
}

absl::Status PlanRange(const MissingSpec& spec, DType dtype, MissingPlan& plan) {
  TENFOLD_RETURN_IF_ERROR(CheckBound(spec.valid_min, dtype, "spec.missing.valid_min"));
  TENFOLD_RETURN_IF_ERROR(CheckBound(spec.valid_max, dtype, "spec.missing.valid_max"));
  if (spec.valid_min && spec.valid_max && IsAbove(*spec.valid_min, *spec.valid_max)) {
    return InvalidField(
        "spec.missing.valid_min",
        absl::StrFormat("%s is above valid_max, %s; it must be at most that",
                        FormatScalar(*spec.valid_min), FormatScalar(*spec.valid_max)));
  }
  std::optional<Scalar> low = spec.valid_min;
  std::optional<Scalar> high = spec.valid_max;
  if (IsInteger(dtype)) {
    auto [first, last] = IntegerLimits(dtype);
    if (low && IsAbove(*low, first)) first = Whole(*low, /*up=*/true);
    if (high && IsAbove(last, *high)) last = Whole(*high, /*up=*/false);
    const bool empty = IsAbove(first, last);
    if (low || empty) low = empty ? int64_t{1} : first;
    if (high || empty) high = empty ? int64_t{0} : last;
  }
  if (low) plan.valid_min = BoundElement(*low, dtype, true);
  if (high) plan.valid_max = BoundElement(*high, dtype, false);
  if (IsFloat(dtype) && IsEmptyRange(plan, dtype)) {
    plan.valid_min = BoundElement(kBetweenNarrowFloats, dtype, true);
    plan.valid_max = BoundElement(kBetweenNarrowFloats, dtype, false);
  }
  return absl::OkStatus();
}

absl::Status PlanFillValues(const std::vector<Scalar>& values, DType dtype, MissingPlan& plan) {
  if (values.size() > kMaxFillValues) {
    return InvalidField("spec.missing.fill_values",
                        absl::StrFormat("%d fill values are too many; the limit is %d",
                                        values.size(), kMaxFillValues));
  }
  for (size_t index = 0; index < values.size(); ++index) {
    const std::string field = absl::StrFormat("spec.missing.fill_values[%d]", index);
    TENFOLD_ASSIGN_OR_RETURN(const Element fill, PlanElement(values[index], dtype, field));
    if (IsNan(values[index])) {
      plan.nan = true;
    } else if (!LeftTheRange(values[index], fill, dtype)) {
      plan.fill_values.push_back(fill);
    }
  }
  // The order and repeats of the list must not make two plans differ.
  std::ranges::sort(plan.fill_values);
  plan.fill_values.erase(std::ranges::unique(plan.fill_values).begin(), plan.fill_values.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Element> PlanElement(const Scalar& value, DType dtype, std::string_view field) {
  if (const auto element = ToElement(value, dtype)) return *element;
  std::string allowed = "a real number";
  if (IsInteger(dtype)) {
    const auto [first, last] = IntegerLimits(dtype);
    allowed = absl::StrFormat("an integer from %s to %s", FormatScalar(first), FormatScalar(last));
  }
  return InvalidField(field, absl::StrFormat("%s is not a value of the input's dtype, %s; give %s",
                                             FormatScalar(value), NameOf(dtype), allowed));
}

absl::StatusOr<MissingPlan> PlanMissing(const MissingSpec& spec, DType dtype) {
  if (spec.min_count < 0) {
    return InvalidField("spec.missing.min_count",
                        absl::StrFormat("%d is negative; it must be 0 or more", spec.min_count));
  }
  MissingPlan plan{.nan = spec.nan && !IsInteger(dtype), .min_count = spec.min_count};
  TENFOLD_RETURN_IF_ERROR(PlanFillValues(spec.fill_values, dtype, plan));
  TENFOLD_RETURN_IF_ERROR(PlanRange(spec, dtype, plan));
  return plan;
}

MissingSpec SpecOf(const MissingPlan& plan, DType dtype) {
  MissingSpec spec{.nan = plan.nan, .min_count = plan.min_count};
  for (const Element& fill : plan.fill_values) {
    spec.fill_values.push_back(LoadScalar(dtype, fill.data()));
  }
  if (plan.valid_min) spec.valid_min = LoadScalar(dtype, plan.valid_min->data());
  if (plan.valid_max) spec.valid_max = LoadScalar(dtype, plan.valid_max->data());
  if (IsEmptyRange(plan, dtype)) {
    spec.valid_min = spec.valid_max = IsInteger(dtype) ? kBetweenIntegers : kBetweenNarrowFloats;
  }
  return spec;
}

}  // namespace tenfold
