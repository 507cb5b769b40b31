// Quantiles with weights, from the exact cumulative weights of a sorted group.
//
// Lay the weights end to end in the order of their elements, over a length W. `inverted_cdf` is the
// element at one point of that line. `linear` is the mean element over a window of it, as in
// Akinshin, "Weighted quantile estimators" (2023), which xarray follows: with S for the sum of the
// squared weights, the window is S / W long, and slides from one end to the other as q goes to 1.

#include <cmath>
#include <limits>
#include <numeric>

#include "tenfold/core/numeric/superaccumulator.h"
#include "tenfold/core/ops/quantile_value.h"
#include "tenfold/core/ops/sorted_group.h"

namespace tenfold::ops {
namespace {

Real RealOfPair(Pair pair) {
  const Real high = Real::OfDouble(pair.high);
  return pair.low == 0 ? high : high + Real::OfDouble(pair.low);
}

// The exact sum of some weights, or of their squares.
class WeightSum {
 public:
  explicit WeightSum(FixedPointFormat format)
      : words_(format.words()), sum_(format, words_.data()) {}
  WeightSum(const WeightSum&) = delete;
  WeightSum& operator=(const WeightSum&) = delete;

  void Add(Pair weight) {
    sum_.Expect(2);
    sum_.Add(weight.high);
    if (weight.low != 0) sum_.Add(weight.low);
  }
  void AddSquare(Pair weight) {
    // Two doubles hold the square of a weight that is far from the ends of their range.
    if (weight.low == 0 && weight.high > 0x1p-400 && weight.high < 0x1p400) {
      return Add(TwoProduct(weight.high, weight.high));
    }
    sum_.Expect(12);
    sum_.AddProduct(std::array{weight.high, weight.high});
    if (weight.low == 0) return;
    sum_.AddProduct(std::array{weight.high, 2 * weight.low});
    sum_.AddProduct(std::array{weight.low, weight.low});
  }
  [[nodiscard]] Real total() const { return sum_.ToReal(); }

 private:
  static constexpr int kMostWords =
      (FormatFor(DType::kFloat64) * FormatFor(DType::kFloat64)).words();

  absl::InlinedVector<int64_t, kMostWords> words_;
  Superaccumulator sum_;
};

struct WeightTotals {
  Real weights;
  Real squares;
  bool has_negative = false;
  bool are_finite = true;
};

WeightTotals TotalsOf(SortedGroup& group, FixedPointFormat format, bool with_squares) {
  WeightTotals totals;
  for (int64_t rank = 0; rank < group.size();) {
    const SortedPage page = group.PageAt(rank);
    WeightSum weights(format);
    WeightSum squares(format * format);
    for (int64_t i = 0; i < page.entries.count; ++i) {
      const Pair weight = group.format().WeightOf(page.entries.weights[i]);
      totals.has_negative |= weight.high < 0;
      totals.are_finite &= std::isfinite(weight.high);
      if (!totals.are_finite) continue;
      weights.Add(weight);
      if (with_squares) squares.AddSquare(weight);
    }
    const Real repeats = Real::OfInteger(page.repeats());
    totals.weights = totals.weights + weights.total() * repeats;
    if (with_squares) totals.squares = totals.squares + squares.total() * repeats;
    rank = page.end();
  }
  return totals;
}

// Walks up the line of weights, on which every length is multiplied by `scale`. It is always at the
// start of an element.
class WeightCursor {
 public:
  // The scale is from 1/2 to 1, and outlives the cursor.
  WeightCursor(SortedGroup& group, FixedPointFormat format, const Real& scale)
      : group_(group), format_(format), scale_(scale) {}

  [[nodiscard]] int64_t key() const { return group_.KeyAt(rank_); }

  // Where the element ends.
  [[nodiscard]] Real End() const {
    const SortedPage& page = group_.PageAt(rank_);
    const Real weight =
        RealOfPair(group_.format().WeightOf(page.entries.weights[page.EntryAt(rank_)]));
    return start_ +
           scale_ * (page.repeats() == 1 ? weight : weight * Real::OfInteger(page.repeats()));
  }

  // `end` is End(). False, with no move, at the last element.
  bool Advance(const Real& end) {
    const int64_t next = rank_ + group_.PageAt(rank_).repeats();
    if (next >= group_.size()) return false;
    rank_ = next;
    start_ = end;
    return true;
  }

  // Moves on to the first element that ends after `point`, or with `or_at` also at it.
  void Seek(const Real& point, bool or_at) {
    while (true) {
      SkipWhatEndsWellBefore(point);
      const Real end = End();
      if ((end - point).sign() >= (or_at ? 0 : 1) || !Advance(end)) return;
    }
  }

 private:
  // Within the page, and never its last element. A float64 sum of n positive terms is too low by
  // less than n parts in 2^53, so it can tell which elements surely end before the point.
  void SkipWhatEndsWellBefore(const Real& point) {
    using Limits = std::numeric_limits<double>;
    const SortedPage& page = group_.PageAt(rank_);
    const double margin = static_cast<double>(page.entries.count + 8) * 0x1p-52;
    const double way = std::min((point - start_).ToDouble() / scale_.ToDouble(), Limits::max());
    const double safe_way = way * (1 - margin) - Limits::min();
    WeightSum skipped(format_);
    const int64_t first = page.EntryAt(rank_);
    int64_t entry = first;
    for (double sum = 0; entry + 1 < page.entries.count; ++entry) {
      const Pair weight = group_.format().WeightOf(page.entries.weights[entry]);
      sum += weight.high;
      if (!(sum < safe_way)) break;
      skipped.Add(weight);
    }
    if (entry == first) return;
    rank_ += entry - first;
    start_ = start_ + scale_ * skipped.total();
  }

  SortedGroup& group_;
  FixedPointFormat format_;
  const Real& scale_;
  int64_t rank_ = 0;
  Real start_;
};

// The first element whose share of the weight so far, rounded to float64, reaches q. Such a share
// lies past the midpoint between q and the number below, or on it if that rounds up.
int64_t KeyAtShare(WeightCursor& cursor, const Real& length, double q) {
  const Real midpoint = (Real::OfDouble(q) + Real::OfDouble(std::nextafter(q, 0.0))).TimesTwoTo(-1);
  cursor.Seek(midpoint * length, /*or_at=*/std::bit_cast<uint64_t>(q) % 2 == 0);
  return cursor.key();
}

// The cursor is at the element in which the window starts.
Answer MeanOverWindow(WeightCursor cursor, const simd::KeyOrder& order, Real from,
                      const Real& width, DType result) {
  const Real to = from + width;
  const int64_t first_key = cursor.key();
  int64_t key = first_key;
  Real sum;
  double infinities = 0;
  for (bool has_more = true; has_more;) {
    key = cursor.key();
    const Real end = cursor.End();
    has_more = (end - to).sign() < 0 && cursor.Advance(end);
    const Scalar element = order.ValueOf(key);
    if (std::isinf(ToDouble(element))) {
      infinities += ToDouble(element);
    } else {
      sum = sum + RealOf(element) * ((has_more ? end : to) - from);
    }
    from = end;
  }
  if (key == first_key) return AnswerOf(order.ValueOf(key));
  if (infinities != 0) return infinities;
  return AnswerOf(Real::Quotient(sum, width, IsInteger(result)), result);
}

}  // namespace

void WeightedQuantiles(SortedGroup& group, const Plan& plan, const OutputPlan& output,
                       std::span<Answer> answers) {
  const simd::KeyOrder& order = group.format().order;
  const auto quantiles = QuantilesOf(plan, output.op);
  const bool is_linear = quantiles[0].method == QuantileMethod::kLinear;
  const FixedPointFormat format = FormatFor(*plan.weights);
  const WeightTotals totals = TotalsOf(group, format, is_linear);
  if (totals.has_negative || !totals.are_finite || totals.weights.sign() == 0 ||
      order.IsNan(group.KeyAt(group.size() - 1))) {
    std::ranges::fill(answers, totals.has_negative ? Answer(NegativeWeight{}) : Answer(kNan));
    return;
  }

  // Lengths are multiplied by W, which spares a division, and by a power of two that undoes its
  // size.
  const int64_t shift = -totals.weights.Top();
  const Real scale = totals.weights.TimesTwoTo(shift);
  const Real length = totals.weights * scale;
  const Real width = totals.squares.TimesTwoTo(shift);
  absl::InlinedVector<size_t, 8> rising(quantiles.size());
  std::iota(rising.begin(), rising.end(), 0);
  std::ranges::sort(rising, {}, [&](size_t slot) { return quantiles[slot].q; });
  WeightCursor cursor(group, format, scale);
  for (const size_t slot : rising) {
    const double q = quantiles[slot].q;
    if (!is_linear) {
      answers[slot] = AnswerOf(order.ValueOf(KeyAtShare(cursor, length, q)));
      continue;
    }
    const Real from = Real::OfDouble(q) * (length - width);
    cursor.Seek(from, /*or_at=*/false);
    answers[slot] = MeanOverWindow(cursor, order, from, width, output.dtype);
  }
}

}  // namespace tenfold::ops
