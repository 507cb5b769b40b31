// sum, mean, l1 and log_sum of floats, and sum and mean of complex numbers.

#include "tenfold/core/aggregate/exact_sums.h"
#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {
namespace {

// The first two columns of the groups' totals.
auto PairsOf(const ExactSums& sums, const Finished& groups) {
  return [high = sums.Entries(0, groups.first), low = sums.Entries(1, groups.first)](int64_t i) {
    return Pair{high[i], low[i]};
  };
}

void PutSums(const ExactSums& sums, const Finished& groups, Writer& out) {
  const auto pair = PairsOf(sums, groups);
  if (!sums.ArePairs() || IsInteger(out.dtype())) return PutTotals(sums, groups, out);
  if (sums.width() == 1) return out.PutAll(sums.Entries(0, groups.first));
  if (out.is_narrow()) return out.PutEach([pair](int64_t i) { return ToOddDouble(pair(i)); });
  out.PutEach([pair](int64_t i) { return pair(i).high + pair(i).low; });
}

void PutMeans(const ExactSums& sums, const Finished& groups, Writer& out) {
  if (!sums.ArePairs() || IsInteger(out.dtype())) {
    return PutStatistic(&sums, nullptr, groups, out);
  }
  const auto pair = PairsOf(sums, groups);
  out.PutQuotients(pair, groups.Divisors(), [&](int64_t i) {
    const int64_t size = groups.SizeOfGroup(i);
    if (size == 0 || !sums.IsFinite(groups.first + i)) {
      out.Put(i, pair(i).high / static_cast<double>(size));
    } else {
      out.Put(i, Real::Quotient(sums.Total(groups.first + i), Real::OfInteger(size), false));
    }
  });
}

void PutLogs(const ExactSums& sums, const Finished& groups, Writer& out) {
  out.PutEach([&, pair = PairsOf(sums, groups)](int64_t i) {
    const int64_t group = groups.first + i;
    const bool is_plain = sums.IsPair(group) && std::isfinite(pair(i).high + pair(i).low);
    return is_plain || !sums.IsFinite(group) ? Log(pair(i)) : sums.Total(group).Log();
  });
}

void FinishFloatSums(const Finished& groups, Writer& out) {
  const auto put = groups.op == Op::kMean ? PutMeans : groups.op == Op::kLogSum ? PutLogs : PutSums;
  for (size_t part = 0; part < groups.states.size(); ++part) {
    out.SetPart(static_cast<Part>(part));
    put(groups.state<ExactSums>(part), groups, out);
  }
}

absl::StatusOr<Expression> FloatSumDerivative(Point& at, const Expression& seed) {
  const Expression x = at.input();
  if (at.op() == Op::kSum) return seed;
  if (at.op() == Op::kL1) return Weigh(Select(Equal(x, x), Less(0, x) - Less(x, 0), x), seed);
  if (at.op() == Op::kMean) {
    TENFOLD_ASSIGN_OR_RETURN(const Expression count, at.Counts());
    return seed / count;
  }
  // For log_sum. A sum that overflows is divided by in two steps, as the mean and the count.
  TENFOLD_ASSIGN_OR_RETURN(const auto totals, at.Reduce({Op::kSum, Op::kMean}, x));
  TENFOLD_ASSIGN_OR_RETURN(const Expression count, at.Counts());
  const Expression& sum = totals[0].value;
  if (std::ranges::none_of(totals[0].values.values<double>(),
                           [](double total) { return std::isinf(total); })) {
    return seed / sum;
  }
  return Select(IsInfinite(sum), seed / totals[1].value / count, seed / sum);
}

}  // namespace

Recipe SumRecipe(const Plan& plan, const OutputPlan& output) {
  if (plan.weights) {
    Recipe weighted = MomentsRecipe(plan, output);
    weighted.derivative = {FloatSumDerivative};
    return weighted;
  }
  if (IsInteger(plan.dtype)) return IntegerSumRecipe(plan, output);
  if (IsComplex(plan.dtype) && output.op == Op::kL1) return ComplexArithmeticRecipe(plan, output);
  // The logarithm of a sum near 1 shows bits that lie far below the sum's last place.
  const bool has_log = std::ranges::count(plan.outputs, Op::kLogSum, &OutputPlan::op) != 0;
  const unsigned flags = output.op == Op::kL1 ? ExactSums::kMagnitudes
                         : has_log            ? ExactSums::kAlwaysExact
                                              : 0;
  return {ForEachPart(plan, {.make = MakeState<ExactSums>,
                             .dtype = WorkingDType(plan.dtype),
                             .flags = flags,
                             .rereads = output.op == Op::kL1,
                             .skips_nan = plan.dtype == DType::kFloat32 && output.op != Op::kL1}),
          FinishFloatSums,
          {FloatSumDerivative, output.op == Op::kLogSum ? 2 : 0}};
}

}  // namespace tenfold::ops
