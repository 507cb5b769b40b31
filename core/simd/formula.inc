// What a Formula means, in any kind of number. `read(sum)` gives one of a group's sums. IfPositive
// leaves a divisor that has no quotient unless its argument is positive.
//
// This is included inside a namespace: once for each SIMD target, and once for long arithmetic.

// The weight, times the sum of the products of the deviations from the means.
template <typename Number, typename Read>
[[gnu::always_inline]] inline Number Comoment(const Number& weight, Sum a, Sum b, Sum ab, const Read& read) {
  const Number first = read(a);
  return weight * read(ab) - (a == b ? first * first : first * read(b));
}

template <typename Number, typename Read>
[[gnu::always_inline]] inline Number Spread(const Number& weight, Sum a, Sum aa, const Read& read) {
  return Comoment(weight, a, a, aa, read);
}

// With m2, m3 and m4 for the central moments of n elements: n^3 m3, or n^4 (m4 - 3 m2^2).
template <typename Number, typename Read>
[[gnu::noinline]] Number ShapeDividend(Sum highest, const Number& n, const Read& read) {
  const Number x = read(kX);
  const Number xx = read(kXX);
  const Number xxx = read(kXXX);
  const Number second = n * xx - x * x;
  const Number shift = x * second;
  const Number uncentered = n * (n * xxx - x * xx) - shift;
  if (highest == kXXX) return uncentered - shift;
  const Number excess = x * uncentered + second * second;
  return n * n * Comoment(n, kX, kXXX, kXXXX, read) - (excess + excess + excess);
}

template <typename Number, typename Read>
[[gnu::always_inline]] inline Number Dividend(const simd::Formula& formula, const Number& weight, const Read& read) {
  if (formula.sum >= kXXX) return ShapeDividend(formula.sum, weight, read);
  if (!formula.is_centered) return formula.is_complex ? read(kXX) + read(kII) : read(formula.sum);
  if (formula.sum == kXY) return Comoment(weight, kX, kY, kXY, read);
  const Number spread = Spread(weight, kX, kXX, read);
  return formula.is_complex ? spread + Spread(weight, kI, kII, read) : spread;
}

// For kWeight and kFreedom.
template <typename Number>
[[gnu::always_inline]] inline Number DivisorOf(const simd::Formula& formula, const Number& weight, const Number& ddof) {
  return formula.divisor == simd::Formula::Divisor::kFreedom ? weight * IfPositive(weight - ddof) : weight;
}

// For kSecondSpread and kSpreadPower.
template <typename Number, typename Read>
[[gnu::noinline]] Number PowerOfSpread(Sum dividend, const Number& weight, const Read& read) {
  const bool is_slope = dividend == kXY;
  const Number spread =
      IfPositive(Spread(IfPositive(weight), is_slope ? kY : kX, is_slope ? kYY : kXX, read));
  if (is_slope) return spread;
  const Number square = spread * spread;
  return dividend == kXXX ? square * spread : square;
}

// For a formula that divides by sums: the divisor, or its square if that is a root.
template <typename Number, typename Read>
[[gnu::always_inline]] inline Number DivisorOfSums(const simd::Formula& formula, const Number& weight, const Read& read) {
  if (formula.divisor != simd::Formula::Divisor::kNorms) return PowerOfSpread(formula.sum, weight, read);
  if (!formula.is_centered) return read(kXX) * read(kYY);
  const Number positive = IfPositive(weight);
  return IfPositive(Spread(positive, kX, kXX, read)) * IfPositive(Spread(positive, kY, kYY, read));
}
