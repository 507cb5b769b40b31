#include "tenfold/core/aggregate/statistic.h"

namespace tenfold::ops {
namespace {

using simd::Sum;
using enum simd::Sum;
using Divisor = simd::Formula::Divisor;

class GroupSizes final : public IntegerSource<GroupSizes> {
 public:
  explicit GroupSizes(const Finished& groups) : groups_(groups) {}

  [[nodiscard]] WideInteger IntegerAt(int64_t group) const {
    const int64_t i = std::min(group - groups_.first, groups_.count - 1);
    return {false, {static_cast<uint64_t>(groups_.SizeOfGroup(i))}};
  }

 private:
  const Finished& groups_;
};

// A factor of 0 leaves a divisor of 0, which stands for NaN.
Real IfPositive(const Real& a) { return a.sign() > 0 ? a : Real(); }

#include "tenfold/core/simd/formula.inc"

// The sum if it is not finite, and otherwise 0.
double SpecialOf(const SumSource& source, int64_t group) {
  TermBlock terms;
  source.Read({group, 1}, terms);
  return std::isfinite(terms.columns[0][0]) ? 0 : terms.columns[0][0];
}

// The statistic of a group with sums that are not finite, or 0 if they all are. Where a sum of
// elements is not finite, nor is any sum of their products.
double SpecialValue(const simd::Formula& formula, const Sums& sums, int64_t group) {
  double value = SpecialOf(*sums[formula.sum], group);
  if (formula.is_complex) value += SpecialOf(*sums[kII], group);
  if (value == 0) return 0;
  if (formula.divisor == Divisor::kWeight && SpecialOf(*sums[kOne], group) == 0) {
    value *= sums[kOne]->Total(group).sign();
  } else if (formula.divisor != Divisor::kNone) {
    return kNan;
  }
  return formula.is_root ? std::sqrt(value) : value;
}

void PutExactly(const simd::Formula& formula, const Sums& sums, int64_t group, int64_t place,
                Writer& out) {
  if (const double special = SpecialValue(formula, sums, group); special != 0) {
    return out.Put(place, special);
  }
  const auto read = [&](Sum sum) { return sums[sum]->Total(group); };
  const Real weight = formula.divisor == Divisor::kNone ? Real::OfInteger(1) : read(kOne);
  const Real dividend = Dividend(formula, weight, read);
  if (formula.divisor == Divisor::kNone && !formula.is_root) return out.Put(place, dividend);
  const Real divisor = formula.divides_by_sums()
                           ? DivisorOfSums(formula, weight, read)
                           : DivisorOf(formula, weight, Real::OfDouble(formula.ddof));
  const bool to_units = IsInteger(out.dtype());
  if (divisor.sign() == 0 || (formula.is_root && dividend.sign() == -divisor.sign())) {
    out.Put(place, kNan);
  } else if (formula.divides_by_root()) {
    out.Put(place, Real::RootOfQuotient(dividend * dividend.Magnitude(), divisor, to_units));
  } else {
    out.Put(place,
            (formula.is_root ? Real::RootOfQuotient : Real::Quotient)(dividend, divisor, to_units));
  }
}

}  // namespace

std::optional<simd::Formula> FormulaOf(Op op, const Plan& plan) {
  const bool is_complex = IsComplex(plan.dtype);
  switch (op) {
    case Op::kSum:
      return simd::Formula{kX};
    case Op::kMean:
      return simd::Formula{kX, Divisor::kWeight};
    case Op::kSumSquare:
    case Op::kL2:
      return simd::Formula{kXX, Divisor::kNone, false, op == Op::kL2, is_complex};
    case Op::kRms:
      return simd::Formula{kXX, Divisor::kWeight, false, true, is_complex};
    case Op::kVar:
    case Op::kStd:
      return simd::Formula{kXX, Divisor::kFreedom, true, op == Op::kStd, is_complex, plan.ddof};
    case Op::kDot:
      return simd::Formula{kXY};
    case Op::kCov:
      return simd::Formula{
          .sum = kXY, .divisor = Divisor::kFreedom, .is_centered = true, .ddof = plan.ddof};
    case Op::kCorr:
    case Op::kCosine:
      return simd::Formula{kXY, Divisor::kNorms, op == Op::kCorr};
    case Op::kSlope:
      return simd::Formula{kXY, Divisor::kSecondSpread, true};
    case Op::kSkew:
    case Op::kKurtosis:
      return simd::Formula{op == Op::kSkew ? kXXX : kXXXX, Divisor::kSpreadPower, true};
    default:
      return std::nullopt;
  }
}

absl::InlinedVector<Variable, 4> VariablesOf(simd::Sum sum, bool is_weighted) {
  constexpr Variable kNone = kVariableCount;
  constexpr std::array<std::array<Variable, 2>, simd::kXXX> kVariables = {{
      {kNone, kNone},
      {kRealPart, kNone},
      {kImagPart, kNone},
      {kSecondInput, kNone},
      {kRealPart, kRealPart},
      {kImagPart, kImagPart},
      {kSecondInput, kSecondInput},
      {kRealPart, kSecondInput},
  }};
  absl::InlinedVector<Variable, 4> variables;
  if (sum >= simd::kXXX) {
    variables.assign(sum == simd::kXXX ? 3 : 4, kRealPart);
    return variables;
  }
  for (const Variable variable : kVariables[sum]) {
    if (variable != kNone) variables.push_back(variable);
  }
  if (is_weighted) variables.push_back(kWeight);
  return variables;
}

unsigned SumsReadBy(const simd::Formula& formula) {
  unsigned sums = 1U << formula.sum;
  if (formula.divisor != Divisor::kNone) sums |= 1U << kOne;
  if (formula.divisor == Divisor::kNorms) sums |= 1U << kXX | 1U << kYY;
  if (formula.divisor == Divisor::kSecondSpread) sums |= 1U << kYY;
  if (formula.divisor == Divisor::kSpreadPower) sums |= 1U << kXX | 1U << kXXX;
  if (formula.is_centered) sums |= 1U << kX | (formula.sum == kXY ? 1U << kY : 0);
  if (formula.is_complex) sums |= 1U << kII | (formula.is_centered ? 1U << kI : 0);
  return sums;
}

simd::Grid GridOf(DType dtype) {
  if (IsInteger(dtype)) return {0, 1};
  if (dtype == DType::kFloat16) return {0x1p-10, 0x1p-24};
  if (dtype == DType::kBfloat16) return {0x1p-7, 0x1p-133};
  return RealPartOf(dtype) == DType::kFloat32 ? simd::Grid{0x1p-23, 0x1p-149}
                                              : simd::Grid{0x1p-52, 0x1p-1074};
}

void PutStatistic(const simd::Formula& formula, const Sums& given, const Finished& groups,
                  Writer& out) {
  if (groups.count <= 0) return;
  const GroupSizes sizes(groups);
  Sums sums = given;
  if (sums[kOne] == nullptr) sums[kOne] = &sizes;
  simd::Estimation estimation = {
      .formula = formula,
      .grid = GridOf(out.dtype()),
      .same_weight = given[kOne] == nullptr && groups.present == nullptr};
  const unsigned read = SumsReadBy(formula);
  std::array<TermBlock, simd::kSumCount> terms;
  std::array<double, simd::kMaxTileGroups> values;
  std::vector<int64_t> unsettled;
  for (int64_t first = 0; first < groups.count; first += kBlockGroups) {
    const int64_t count = std::min(kBlockGroups, groups.count - first);
    for (size_t sum = 0; sum < sums.size(); ++sum) {
      if ((read >> sum & 1) == 0) continue;
      const bool is_one_vector = sum == kOne && estimation.same_weight;
      terms[sum].columns.clear();
      sums[sum]->Read({groups.first + first, is_one_vector ? kColumnPadding : count}, terms[sum]);
      estimation.sums[sum] = &terms[sum];
    }
    if (simd::Estimate(estimation, count, &values[first])) continue;
    for (int64_t i = first; i < first + count; ++i) {
      if (values[i] == simd::kUnsettled) values[unsettled.emplace_back(i)] = 0;
    }
  }
  out.PutAll(values.data());
  for (const int64_t i : unsettled) PutExactly(formula, sums, groups.first + i, i, out);
}

}  // namespace tenfold::ops
