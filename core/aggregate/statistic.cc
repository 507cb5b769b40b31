#include "tenfold/core/aggregate/statistic.h"

#include <optional>

#include "tenfold/core/aggregate/estimates.h"

namespace tenfold::ops {
namespace {

class GroupSizes final : public IntegerSource<GroupSizes> {
 public:
  explicit GroupSizes(const Finished& groups) : groups_(groups) {}

  [[nodiscard]] WideInteger IntegerAt(int64_t group) const {
    return {false, {static_cast<uint64_t>(groups_.SizeOfGroup(group - groups_.first))}};
  }

 private:
  const Finished& groups_;
};

Real operator-(const Real& a, double b) { return a - Real::OfDouble(b); }
// A factor of 0 leaves a divisor of 0, which stands for NaN.
Real IfPositive(const Real& a) { return a.sign() > 0 ? a : Real(); }

// A statistic is a dividend, over a divisor if it has one, with perhaps a root of either. `Read`
// turns a source into a number.
struct Formula {
  Op op;
  Sums sums;
  double ddof;

  [[nodiscard]] bool is_centered() const {
    return op == Op::kVar || op == Op::kStd || op == Op::kCov;
  }
  [[nodiscard]] bool is_normalized() const { return op == Op::kCorr || op == Op::kCosine; }
  [[nodiscard]] bool is_root() const { return op == Op::kStd || op == Op::kL2 || op == Op::kRms; }
  [[nodiscard]] bool is_average() const { return op == Op::kMean || op == Op::kRms; }
  [[nodiscard]] bool divides() const { return is_average() || is_centered() || is_normalized(); }

  // The weight times the sum of products about the means.
  template <typename Number, typename Read>
  static Number Comoment(const Number& weight, const SumSource* a, const SumSource* b,
                         const SumSource* ab, const Read& read) {
    const Number first = read(a);
    return a == b ? weight * read(ab) - first * first : weight * read(ab) - first * read(b);
  }

  template <typename Number, typename Read>
  Number Dividend(const Number& weight, const Read& read) const {
    if (op == Op::kSum || op == Op::kMean) return read(sums.x[0]);
    if (op == Op::kDot || op == Op::kCosine) return read(sums.xy);
    if (op == Op::kCov || op == Op::kCorr)
      return Comoment(weight, sums.x[0], sums.y, sums.xy, read);
    const auto squares = [&](size_t part) {
      if (!is_centered()) return read(sums.xx[part]);
      return Comoment(weight, sums.x[part], sums.x[part], sums.xx[part], read);
    };
    return sums.xx[1] == nullptr ? squares(0) : squares(0) + squares(1);
  }

  // That of a normalized statistic is yet to have its root taken.
  template <typename Number, typename Read>
  Number Divisor(const Number& weight, const Read& read) const {
    if (is_centered()) return weight * IfPositive(weight - ddof);
    if (op == Op::kCosine) return read(sums.xx[0]) * read(sums.yy);
    if (op != Op::kCorr) return weight;
    const Number total = IfPositive(weight);
    return IfPositive(Comoment(total, sums.x[0], sums.x[0], sums.xx[0], read)) *
           IfPositive(Comoment(total, sums.y, sums.y, sums.yy, read));
  }
};

// Works a formula out for one block after another. No block is larger than the first.
template <typename Number>
class Estimator {
 public:
  // With `same_weight`, all groups have one weight, and what follows from it alone is kept.
  Estimator(const Formula& formula, bool same_weight)
      : formula_(formula), same_weight_(same_weight) {}

  template <typename Function>
  bool Settle(Range groups, const Function& settle, double* out) {
    const auto read = [groups](const SumSource* source) {
      TermBlock terms;
      source->Read(groups, terms);
      return Estimates<Number>(terms, groups.count);
    };
    const bool renews = !same_weight_ || groups.count != count_;
    count_ = groups.count;
    if (renews) weight_.emplace(read(formula_.sums.weight));
    if (formula_.divides() && (renews || formula_.is_normalized())) {
      divisor_.emplace(formula_.Divisor(*weight_, read));
    }
    const auto finish = [&](const Estimates<Number>& value) {
      return formula_.is_root() ? RootOf(value).Settle(settle, out) : value.Settle(settle, out);
    };
    const Estimates<Number> dividend = formula_.Dividend(*weight_, read);
    if (formula_.is_normalized()) return finish(dividend / RootOf(*divisor_));
    return formula_.divides() ? finish(dividend / *divisor_) : finish(dividend);
  }

 private:
  const Formula& formula_;
  bool same_weight_;
  int64_t count_ = 0;
  std::optional<Estimates<Number>> weight_;
  std::optional<Estimates<Number>> divisor_;
};

// The entry of the first column, if it is not finite, and otherwise 0.
double SpecialOf(const SumSource* source, int64_t group) {
  if (source == nullptr) return 0;
  TermBlock terms;
  source->Read({group, 1}, terms);
  return std::isfinite(terms.columns[0][0]) ? 0 : terms.columns[0][0];
}

// The statistic of a group with sums that are not finite, or 0 if they all are. Where a sum of
// elements is not finite, nor is any sum of their products.
double SpecialValue(const Formula& formula, int64_t group) {
  const Sums& sums = formula.sums;
  double value = 0;
  if (formula.op == Op::kSum || formula.op == Op::kMean) {
    value = SpecialOf(sums.x[0], group);
  } else if (HasTrait(formula.op, kPair)) {
    value = SpecialOf(sums.xy, group);
  } else {
    value = SpecialOf(sums.xx[0], group) + SpecialOf(sums.xx[1], group);
  }
  if (value == 0) return 0;
  if (std::isnan(value) || formula.is_centered() || formula.is_normalized()) return kNan;
  if (formula.is_average()) {
    if (SpecialOf(sums.weight, group) != 0) return kNan;
    value *= sums.weight->Total(group).sign();
  }
  return formula.is_root() ? std::sqrt(value) : value;
}

void PutExactly(const Formula& formula, int64_t group, int64_t place, Writer& out) {
  if (const double special = SpecialValue(formula, group); special != 0) {
    return out.Put(place, special);
  }
  const auto read = [group](const SumSource* source) { return source->Total(group); };
  const Real weight = read(formula.sums.weight);
  const Real dividend = formula.Dividend(weight, read);
  if (!formula.divides() && !formula.is_root()) return out.Put(place, dividend);
  const Real divisor = formula.divides() ? formula.Divisor(weight, read) : Real::OfInteger(1);
  const bool to_units = IsInteger(out.dtype());
  if (divisor.sign() == 0 || (formula.is_root() && dividend.sign() == -divisor.sign())) {
    out.Put(place, kNan);
  } else if (formula.is_normalized()) {
    out.Put(place, Real::RootOfQuotient(dividend * dividend.Magnitude(), divisor, to_units));
  } else {
    out.Put(place, (formula.is_root() ? Real::RootOfQuotient : Real::Quotient)(dividend, divisor,
                                                                               to_units));
  }
}

}  // namespace

void PutStatistic(Op op, const Sums& sums, const Finished& groups, Writer& out) {
  if (groups.count <= 0) return;
  const GroupSizes sizes(groups);
  Formula formula = {op, sums, groups.plan.ddof};
  if (sums.weight == nullptr) formula.sums.weight = &sizes;
  const bool same_weight =
      !formula.divides() || (sums.weight == nullptr && groups.present == nullptr);
  Estimator<Rough> rough(formula, same_weight);
  Estimator<Fine> fine(formula, same_weight);
  const auto narrow = [is_float32 = RealPartOf(out.dtype()) == DType::kFloat32](auto estimate) {
    return SettleNarrow(estimate, is_float32);
  };
  // Groups without a value are common, and should not make their neighbours dearer.
  const auto is_nan = [&](int64_t i) {
    return (formula.divides() && groups.SizeOfGroup(i) == 0) ||
           std::isnan(SpecialValue(formula, groups.first + i));
  };

  std::array<double, simd::kMaxTileGroups> values;
  std::vector<int64_t> unsettled;
  for (int64_t first = 0; first < groups.count; first += kBlockGroups) {
    const Range block = {groups.first + first, std::min(kBlockGroups, groups.count - first)};
    const int64_t end = first + block.count;
    double* settled = &values[first];
    if (out.is_narrow()) {
      if (rough.Settle(block, narrow, settled)) continue;
      int64_t i = first;
      for (; i < end && (values[i] != kUnsettled || is_nan(i)); ++i) {
        if (values[i] == kUnsettled) values[i] = kNan;
      }
      if (i == end || fine.Settle(block, narrow, settled)) continue;
    } else if (out.is_wide()
                   ? fine.Settle(
                         block, [](Fine a) { return SettleWide(a); }, settled)
                   : fine.Settle(block, [](Fine a) { return SettleInteger(a); }, settled)) {
      continue;
    }
    for (int64_t i = first; i < end; ++i) {
      if (values[i] != kUnsettled) continue;
      values[i] = is_nan(i) ? kNan : 0;
      if (values[i] == 0) unsettled.push_back(i);
    }
  }
  out.PutAll(values.data());
  for (const int64_t i : unsettled) PutExactly(formula, groups.first + i, i, out);
}

}  // namespace tenfold::ops
