#include "tests/reference/truth.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace tenfold::reference {
namespace {

using Group = std::span<const Number>;
constexpr mpfr_rnd_t kNearest = MPFR_RNDN;

// MPFR reports whether an operation rounded, so the oracle proves its own sums exact.
void Exactly(int ternary) {
  if (ternary != 0) std::abort();
}

// Enough bits for any sum of the group's parts.
mpfr_prec_t SumPrecision(Group group) {
  Wide least = kInf;
  Wide greatest = 0;
  for (const Number& number : group) {
    for (const Wide part : {std::abs(number.real), std::abs(number.imag)}) {
      if (part == 0 || !std::isfinite(part)) continue;
      least = std::min(least, part);
      greatest = std::max(greatest, part);
    }
  }
  return 128 + (greatest == 0 ? 0 : std::ilogb(greatest) - std::ilogb(least));
}

Real Sum(Group group, Wide Number::* part, bool magnitudes = false) {
  Real sum(0, SumPrecision(group));
  Real term(0, 64);
  for (const Number& number : group) {
    if (number.*part == 0) continue;
    term.Set(magnitudes ? std::abs(number.*part) : number.*part);
    Exactly(mpfr_add(sum.get(), sum.get(), term.get(), kNearest));
  }
  return sum;
}

Real SumOfSquares(Group group) {
  Real sum(0, 2 * SumPrecision(group));
  Real term(0, 128);
  for (const Number& number : group) {
    for (const Wide part : {number.real, number.imag}) {
      if (part == 0) continue;
      term.Set(part);
      Exactly(mpfr_sqr(term.get(), term.get(), kNearest));
      Exactly(mpfr_add(sum.get(), sum.get(), term.get(), kNearest));
    }
  }
  return sum;
}

// A quotient that is not a tie of some later rounding, to a float or an integer, is further from
// one than the error of this many bits.
Real Quotient(const Real& dividend, int64_t divisor) {
  const mpfr_exp_t exponent = mpfr_regular_p(dividend.get()) ? mpfr_get_exp(dividend.get()) : 0;
  Real quotient(0, mpfr_get_prec(dividend.get()) + std::max<mpfr_exp_t>(exponent, 0) + 192);
  mpfr_div_si(quotient.get(), dividend.get(), divisor, kNearest);
  return quotient;
}

// (n * sum |x|^2 - |sum x|^2) / (n * (n - ddof)), with an exact numerator.
Real Variance(Group group, int64_t ddof) {
  const int64_t count = std::ssize(group);
  if (count <= ddof) return Real(kNan);
  Real numerator = SumOfSquares(group);
  Exactly(mpfr_mul_si(numerator.get(), numerator.get(), count, kNearest));
  Real square(0, mpfr_get_prec(numerator.get()));
  for (const auto part : {&Number::real, &Number::imag}) {
    Exactly(mpfr_sqr(square.get(), Sum(group, part).get(), kNearest));
    Exactly(mpfr_sub(numerator.get(), numerator.get(), square.get(), kNearest));
  }
  if (!mpfr_number_p(numerator.get())) return Real(kNan);
  return Quotient(Quotient(numerator, count), count - ddof);
}

Real Apply(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Real& argument) {
  Real result(0, 128);
  function(result.get(), argument.get(), kNearest);
  return result;
}

// Enough bits that the root for a group of integers rounds to the right integer.
Real SquareRoot(const Real& square) {
  Real root(0, 384);
  mpfr_sqrt(root.get(), square.get(), kNearest);
  return root;
}

Real SumOfModuli(Group group) {
  Real sum;
  Real term(0, 64);
  for (const Number& number : group) {
    term.Set(std::sqrt(number.real * number.real + number.imag * number.imag));
    mpfr_add(sum.get(), sum.get(), term.get(), kNearest);
  }
  return sum;
}

// Each exponential is good to about 2^-63, a thousandth of a float64's ulp.
Real LogSumExp(Group group) {
  const Wide greatest = group.empty() ? -kInf : Extreme(true, group).real;
  if (!std::isfinite(greatest)) return Real(greatest);
  Real sum;
  Real term(0, 64);
  for (const Number& number : group) {
    if (number.real - greatest < -200) continue;
    term.Set(std::exp(number.real - greatest));
    mpfr_add(sum.get(), sum.get(), term.get(), kNearest);
  }
  Real result = Apply(mpfr_log, sum);
  mpfr_add(result.get(), result.get(), Real(greatest).get(), kNearest);
  return result;
}

Truth Product(DType dtype, Group group) {
  mpfr_set_emin(mpfr_get_emin_min());
  mpfr_set_emax(mpfr_get_emax_max());
  Truth product{Real(1)};
  if (IsInteger(dtype)) product.low_bits = 1;
  Real real(0, 64);
  Real imag(0, 64);
  Real next;
  for (const Number& number : group) {
    real.Set(number.real);
    if (IsComplex(dtype)) {
      product.unspecified |= !std::isfinite(number.real) || !std::isfinite(number.imag);
      imag.Set(number.imag);
      mpfr_fmms(next.get(), product.real.get(), real.get(), product.imag.get(), imag.get(),
                kNearest);
      mpfr_fmma(product.imag.get(), product.real.get(), imag.get(), product.imag.get(), real.get(),
                kNearest);
      mpfr_swap(product.real.get(), next.get());
      continue;
    }
    mpfr_mul(product.real.get(), product.real.get(), real.get(), kNearest);
    if (!product.low_bits) continue;
    const auto magnitude = static_cast<uint64_t>(std::abs(number.real));
    *product.low_bits *= number.real < 0 ? 0 - magnitude : magnitude;
  }
  if (product.low_bits && mpfr_zero_p(product.real.get())) product.real.Set(0);
  return product;
}

}  // namespace

void Real::Set(Wide value) {
  const auto narrow = static_cast<double>(value);
  Exactly(narrow == value ? mpfr_set_d(value_, narrow, kNearest)
                          : mpfr_set_ld(value_, value, kNearest));
}

Truth TrueValue(Op op, DType dtype, Group group, int64_t ddof) {
  const auto nonzero = [](const Number& number) { return number != Number(); };
  switch (op) {
    case Op::kSum:
      return {Sum(group, &Number::real), Sum(group, &Number::imag)};
    case Op::kMean:
      return {Quotient(Sum(group, &Number::real), std::ssize(group)),
              IsComplex(dtype) ? Quotient(Sum(group, &Number::imag), std::ssize(group)) : Real()};
    case Op::kProd:
      return Product(dtype, group);
    case Op::kVar:
      return {Variance(group, ddof)};
    case Op::kStd:
      return {SquareRoot(Variance(group, ddof))};
    case Op::kL1:
      return {IsComplex(dtype) ? SumOfModuli(group) : Sum(group, &Number::real, true)};
    case Op::kL2:
      return {SquareRoot(SumOfSquares(group))};
    case Op::kSumSquare:
      return {SumOfSquares(group)};
    case Op::kLogSum:
      return {Apply(mpfr_log, Sum(group, &Number::real))};
    case Op::kLogsumexp:
      return {LogSumExp(group)};
    case Op::kAny:
      return {Real(std::ranges::any_of(group, nonzero) ? 1 : 0)};
    case Op::kAll:
      return {Real(std::ranges::all_of(group, nonzero) ? 1 : 0)};
    case Op::kCount:
      return {Real(group.size())};
    default:
      std::abort();
  }
}

size_t PickedPosition(bool greatest, bool last, Group group) {
  const Wide sign = greatest ? 1 : -1;
  const auto rank = [&](const Number& number) {
    return number.is_nan() ? std::tuple(true, Wide{0}, Wide{0})
                           : std::tuple(false, sign * number.real, sign * number.imag);
  };
  size_t picked = 0;
  for (size_t i = 1; i < group.size(); ++i) {
    if (last ? rank(group[i]) >= rank(group[picked]) : rank(group[i]) > rank(group[picked])) {
      picked = i;
    }
  }
  return picked;
}

Number Extreme(bool greatest, Group group) {
  if (std::ranges::any_of(group, &Number::is_nan)) return {kNan, kNan};
  const auto rank = [](const Number& number) {
    return std::tuple(number.real, !std::signbit(number.real), number.imag,
                      !std::signbit(number.imag));
  };
  return greatest ? std::ranges::max(group, {}, rank) : std::ranges::min(group, {}, rank);
}

}  // namespace tenfold::reference
