// What a Formula means, in any kind of number. `read(sum)` gives one of a group's sums. IfPositive
// leaves a divisor that has no quotient unless its argument is positive.
//
// This is included inside a namespace: once for each SIMD target, and once for long arithmetic.

// The weight, times the sum of the products of the deviations from the means.
template <typename Number, typename Read>
[[gnu::always_inline]] inline Number Comoment(const Number& weight, const Number& a, const Number& b, Sum ab,
                const Read& read) {
  return weight * read(ab) - a * b;
}

template <typename Number, typename Read>
[[gnu::always_inline]] inline Number Spread(const Number& weight, Sum a, Sum aa, const Read& read) {
  const Number sum = read(a);
  return Comoment(weight, sum, sum, aa, read);
}

template <typename Number, typename Read>
[[gnu::always_inline]] inline Number Dividend(const simd::Formula& formula, const Number& weight, const Read& read) {
  if (!formula.is_centered) return formula.is_complex ? read(kXX) + read(kII) : read(formula.sum);
  if (formula.sum == kXY) return Comoment(weight, read(kX), read(kY), kXY, read);
  const Number spread = Spread(weight, kX, kXX, read);
  return formula.is_complex ? spread + Spread(weight, kI, kII, read) : spread;
}

// For kWeight and kFreedom.
template <typename Number>
[[gnu::always_inline]] inline Number DivisorOf(const simd::Formula& formula, const Number& weight, const Number& ddof) {
  return formula.divisor == simd::Formula::Divisor::kFreedom ? weight * IfPositive(weight - ddof) : weight;
}

// For kNorms: the divisor's square.
template <typename Number, typename Read>
[[gnu::always_inline]] inline Number SquaredNorms(const simd::Formula& formula, const Number& weight, const Read& read) {
  if (!formula.is_centered) return read(kXX) * read(kYY);
  const Number positive = IfPositive(weight);
  return IfPositive(Spread(positive, kX, kXX, read)) * IfPositive(Spread(positive, kY, kYY, read));
}
