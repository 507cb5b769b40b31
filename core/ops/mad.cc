// mad: the median of the elements' distances from their median, with no step rounded.
//
// The half of a sorted group that is nearest to the median is a window of neighbouring ranks, which
// a binary search finds. The middle distances are those of the window's farther end, and of the
// nearer element outside it. No distance is ever computed: of two elements on either side of the
// median, the lower is the farther exactly if their sum is below twice the median.

#include <cmath>

#include "tenfold/core/ops/sorted_group.h"

namespace tenfold::ops {
namespace {

// The elements with two keys, whose sum or difference is wanted.
struct KeyPair {
  int64_t a;
  int64_t b;
};

// Whether the first sum is below the second, which is finite. -inf + inf is below nothing.
bool SumIsBelow(const simd::KeyOrder& order, KeyPair first, KeyPair second) {
  // An integer's key is the integer and a constant.
  if (!IsFloat(order.dtype)) return Int128{first.a} + first.b < Int128{second.a} + second.b;
  const auto value = [&](int64_t key) { return std::get<double>(order.ValueOf(key)); };
  const double a = value(first.a);
  const double b = value(first.b);
  if (std::isinf(a) || std::isinf(b)) return a + b < 0;
  const Pair left = TwoSum(a, b);
  const Pair right = TwoSum(value(second.a), value(second.b));
  if (left.high != right.high) return left.high < right.high;
  if (std::isfinite(left.low) && std::isfinite(right.low)) return left.low < right.low;
  const auto real = [&](int64_t key) { return Real::OfDouble(value(key)); };
  return (real(first.a) + real(first.b) - real(second.a) - real(second.b)).sign() < 0;
}

// The mean of two differences, each a - b. Their sum is not negative.
Answer MeanOfDifferences(const simd::KeyOrder& order, KeyPair first, KeyPair second, DType result) {
  if (!IsFloat(order.dtype)) {
    const Int128 sum = Int128{first.a} - first.b + second.a - second.b;
    if (sum < Int128{1} << 53) return static_cast<double>(static_cast<int64_t>(sum)) / 2;
    return AnswerOf(Real::OfInteger(sum).TimesTwoTo(-1), result);
  }
  const auto value = [&](int64_t key) { return std::get<double>(order.ValueOf(key)); };
  const std::array terms = {value(first.a), -value(first.b), value(second.a), -value(second.b)};
  if (std::ranges::any_of(terms, [](double term) { return std::isinf(term); })) return HUGE_VAL;
  const Pair left = TwoSum(terms[0], terms[1]);
  const Pair right = TwoSum(terms[2], terms[3]);
  const Pair sum = TwoSum(left.high, right.high);
  if (left.low == 0 && right.low == 0 && sum.high == 0) return 0.0;
  if (left.low == 0 && right.low == 0 && std::isnormal(sum.high / 4) && !IsInteger(result)) {
    return (RealPartOf(result) == DType::kFloat64 ? sum.high : ToOddDouble(sum)) / 2;
  }
  Real total;
  for (const double term : terms) total = total + Real::OfDouble(term);
  return AnswerOf(total.TimesTwoTo(-1), result);
}

}  // namespace

Answer Mad(SortedGroup& group, DType result) {
  const simd::KeyOrder& order = group.format().order;
  const int64_t size = group.size();
  const int64_t window = (size + 1) / 2;
  const KeyPair middle = {group.KeyAt(window - 1), group.KeyAt(size / 2)};
  if (std::isinf(ToDouble(order.ValueOf(middle.a))) ||
      std::isinf(ToDouble(order.ValueOf(middle.b)))) {
    return kNan;
  }
  const auto lower_is_farther = [&](int64_t lower, int64_t upper) {
    return SumIsBelow(order, {group.KeyAt(lower), group.KeyAt(upper)}, middle);
  };
  int64_t first = 0;
  for (int64_t last = size - window; first < last;) {
    const int64_t tried = first + (last - first) / 2;
    if (lower_is_farther(tried, tried + window)) {
      first = tried + 1;
    } else {
      last = tried;
    }
  }
  const int64_t end = first + window;
  const bool inner_is_lower = lower_is_farther(first, end - 1);
  const int64_t inner = group.KeyAt(inner_is_lower ? first : end - 1);
  bool outer_is_lower = inner_is_lower;
  int64_t outer = inner;
  if (size % 2 == 0) {
    outer_is_lower = end == size || (first > 0 && !lower_is_farther(first - 1, end));
    outer = group.KeyAt(outer_is_lower ? first - 1 : end);
  }
  // On opposite sides the median cancels. On one side, the two middle elements add up to twice it.
  if (inner_is_lower != outer_is_lower) {
    const KeyPair across = {std::max(inner, outer), std::min(inner, outer)};
    return MeanOfDifferences(order, across, {middle.a, middle.a}, result);
  }
  return inner_is_lower ? MeanOfDifferences(order, {middle.a, inner}, {middle.b, outer}, result)
                        : MeanOfDifferences(order, {inner, middle.a}, {outer, middle.b}, result);
}

}  // namespace tenfold::ops
