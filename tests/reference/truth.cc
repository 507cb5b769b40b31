#include "tests/reference/truth.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

namespace tenfold::reference {
namespace {

using Group = std::span<const Number>;
constexpr mpfr_rnd_t kNearest = MPFR_RNDN;
constexpr mpfr_prec_t kWideBits = std::numeric_limits<Wide>::digits;

// MPFR reports whether an operation rounded, so the oracle proves its own sums exact.
void CheckExact(int ternary) {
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

// Exact arithmetic: each result has as many bits as it could need.
Real operator*(const Real& a, const Real& b) {
  Real product(0, mpfr_get_prec(a.get()) + mpfr_get_prec(b.get()));
  CheckExact(mpfr_mul(product.get(), a.get(), b.get(), kNearest));
  return product;
}

Real operator+(const Real& a, const Real& b) {
  mpfr_prec_t precision = std::max(mpfr_get_prec(a.get()), mpfr_get_prec(b.get())) + 1;
  if (mpfr_regular_p(a.get()) && mpfr_regular_p(b.get())) {
    precision += std::abs(mpfr_get_exp(a.get()) - mpfr_get_exp(b.get()));
  }
  Real sum(0, precision);
  CheckExact(mpfr_add(sum.get(), a.get(), b.get(), kNearest));
  return sum;
}

Real operator-(const Real& a, const Real& b) { return a + b * Real(-1, 2); }

bool IsPositive(const Real& a) { return mpfr_number_p(a.get()) && mpfr_sgn(a.get()) > 0; }

// Takes a number that was rounded toward zero, and marks with one more bit whether that lost
// anything. The result then lies on the true value's side of every shorter number.
Real WithStickyBit(Real cut, int ternary) {
  mpfr_prec_round(cut.get(), mpfr_get_prec(cut.get()) + 1, kNearest);
  if (ternary != 0) (ternary < 0 ? mpfr_nextabove : mpfr_nextbelow)(cut.get());
  if (mpfr_zero_p(cut.get())) cut.Set(0);
  return cut;
}

// NaN if the divisor is 0. It has enough bits for it, or its root, to round to the right integer.
Real Quotient(const Real& dividend, const Real& divisor) {
  if (mpfr_zero_p(divisor.get())) return Real(kNan);
  mpfr_prec_t precision = 256;
  if (mpfr_regular_p(dividend.get()) && mpfr_regular_p(divisor.get())) {
    precision +=
        std::max<mpfr_exp_t>(mpfr_get_exp(dividend.get()) - mpfr_get_exp(divisor.get()), 0);
  }
  Real quotient(0, precision);
  const int ternary = mpfr_div(quotient.get(), dividend.get(), divisor.get(), MPFR_RNDZ);
  return WithStickyBit(std::move(quotient), ternary);
}

Real SquareRoot(const Real& square) {
  const mpfr_exp_t exponent = mpfr_regular_p(square.get()) ? mpfr_get_exp(square.get()) : 0;
  Real root(0, 256 + std::max<mpfr_exp_t>(exponent, 0));
  const int ternary = mpfr_sqrt(root.get(), square.get(), MPFR_RNDZ);
  return WithStickyBit(std::move(root), ternary);
}

// dividend / sqrt(a * b), or NaN unless both are positive.
Real Normalized(const Real& dividend, const Real& a, const Real& b) {
  if (!IsPositive(a) || !IsPositive(b)) return Real(kNan);
  return SquareRoot(Quotient(dividend * dividend, a * b)) *
         Real(mpfr_signbit(dividend.get()) && !mpfr_zero_p(dividend.get()) ? -1 : 1);
}

// One part of each of an operand's elements.
struct Column {
  Group numbers;
  Wide Number::* part = &Number::real;
};

// The exact sum of the columns' products, each times its weight. A weight of 0 drops its term.
Real Sum(const Elements& group, std::vector<Column> columns) {
  if (columns.empty() && group.weights.empty()) return Real(group.values.size());
  if (!group.weights.empty()) columns.push_back({group.weights});
  mpfr_prec_t precision = 0;
  for (const Column& column : columns) precision += SumPrecision(column.numbers);
  Real sum(0, precision);
  Real term(0, 64 * std::ssize(columns));
  Real factor(0, 64);
  for (size_t i = 0; i < group.values.size(); ++i) {
    if (!group.weights.empty() && group.weights[i].real == 0) continue;
    term.Set(columns[0].numbers[i].*columns[0].part);
    for (const Column& column : std::span(columns).subspan(1)) {
      factor.Set(column.numbers[i].*column.part);
      CheckExact(mpfr_mul(term.get(), term.get(), factor.get(), kNearest));
    }
    CheckExact(mpfr_add(sum.get(), sum.get(), term.get(), kNearest));
  }
  return sum;
}

// The total weight, times the sum of the products of the deviations from the means.
Real Comoment(const Elements& group, Column a, Column b) {
  return Sum(group, {}) * Sum(group, {a, b}) - Sum(group, {a}) * Sum(group, {b});
}

Real OverFreedom(const Real& comoment, const Elements& group, double ddof) {
  const Real weight = Sum(group, {});
  const Real freedom = weight - Real(ddof);
  if (!IsPositive(freedom) || !mpfr_number_p(comoment.get())) return Real(kNan);
  return Quotient(comoment, weight * freedom);
}

Real SumOfMagnitudes(Group group) {
  Elements magnitudes;
  for (const Number& number : group) magnitudes.values.emplace_back(std::abs(number.real));
  return Sum(magnitudes, {{magnitudes.values}});
}

Real Apply(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Real& argument) {
  Real result(0, 128);
  function(result.get(), argument.get(), kNearest);
  return result;
}

Real SumOfModuli(Group group) {
  Real sum;
  Real term(0, kWideBits);
  for (const Number& number : group) {
    term.Set(std::sqrt(number.real * number.real + number.imag * number.imag));
    mpfr_add(sum.get(), sum.get(), term.get(), kNearest);
  }
  return sum;
}

// Each exponential is good to a third of a float64's ulp, and nearly always to a thousandth.
Real LogSumExp(Group group) {
  const Wide greatest = group.empty() ? -kInf : Extreme(true, group).real;
  if (!std::isfinite(greatest)) return Real(greatest);
  Real sum;
  Real term(0, kWideBits);
  bool has_peak = false;
  for (const Number& number : group) {
    const bool is_the_peak = number.real == greatest && !std::exchange(has_peak, true);
    if (is_the_peak || number.real - greatest < -1000) continue;
    term.Set(std::exp(number.real - greatest));
    mpfr_add(sum.get(), sum.get(), term.get(), kNearest);
  }
  Real result = Apply(mpfr_log1p, sum);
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
  CheckExact(narrow == value ? mpfr_set_d(value_, narrow, kNearest)
                             : mpfr_set_ld(value_, value, kNearest));
}

Truth TrueValue(Op op, DType dtype, const Elements& elements, double ddof) {
  const auto nonzero = [](const Number& number) { return number != Number(); };
  const Group group = elements.values;
  const Column x = {group};
  const Column imag = {group, &Number::imag};
  const Column y = {elements.second};
  const auto mean = [&](const Real& sum) { return Quotient(sum, Sum(elements, {})); };
  const auto squares = [&] {
    return Sum(elements, {x, x}) + (IsComplex(dtype) ? Sum(elements, {imag, imag}) : Real());
  };
  const auto variance = [&] {
    return OverFreedom(
        Comoment(elements, x, x) + (IsComplex(dtype) ? Comoment(elements, imag, imag) : Real()),
        elements, ddof);
  };
  switch (op) {
    case Op::kSum:
      return {Sum(elements, {x}), IsComplex(dtype) ? Sum(elements, {imag}) : Real()};
    case Op::kMean:
      return {mean(Sum(elements, {x})), IsComplex(dtype) ? mean(Sum(elements, {imag})) : Real()};
    case Op::kProd:
      return Product(dtype, group);
    case Op::kVar:
      return {variance()};
    case Op::kStd:
      return {SquareRoot(variance())};
    case Op::kL1:
      return {IsComplex(dtype) ? SumOfModuli(group) : SumOfMagnitudes(group)};
    case Op::kL2:
      return {SquareRoot(squares())};
    case Op::kSumSquare:
      return {squares()};
    case Op::kRms:
      return {SquareRoot(mean(squares()))};
    case Op::kDot:
      return {Sum(elements, {x, y})};
    case Op::kCov:
      return {OverFreedom(Comoment(elements, x, y), elements, ddof)};
    case Op::kCorr:
      if (!IsPositive(Sum(elements, {}))) return {Real(kNan)};
      return {
          Normalized(Comoment(elements, x, y), Comoment(elements, x, x), Comoment(elements, y, y))};
    case Op::kCosine:
      return {Normalized(Sum(elements, {x, y}), Sum(elements, {x, x}), Sum(elements, {y, y}))};
    case Op::kLogSum:
      return {Apply(mpfr_log, Sum(elements, {x}))};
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
