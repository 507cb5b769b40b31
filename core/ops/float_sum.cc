// sum, mean, l1 and log_sum of floats, and sum and mean of complex numbers.

#include "tenfold/core/aggregate/exact_sums.h"
#include "tenfold/core/ops/recipes.h"

namespace tenfold::ops {
namespace {

void PutSums(const ExactSums& sums, const Finished& groups, Writer& out) {
  if (sums.singles() != nullptr) return out.PutAll(sums.singles() + groups.first);
  if (out.is_wide()) {
    out.PutEach([&](int64_t i) {
      const Pair sum = sums.pair(groups.first + i);
      return sum.high + sum.low;
    });
  } else if (out.is_narrow()) {
    out.PutEach([&](int64_t i) { return ToOddDouble(sums.pair(groups.first + i)); });
  }
  const bool is_float = out.is_wide() || out.is_narrow();
  if (is_float && !sums.AnySpilled()) return;
  for (int64_t i = 0, group = groups.first; i < groups.count; ++i, ++group) {
    const Pair sum = sums.pair(group);
    if (sums.HasSpilled(group) || (!is_float && sum.low != 0)) {
      out.Put(i, sums.Total(group));
    } else if (!is_float) {
      out.Put(i, sum.high);
    }
  }
}

void PutMeans(const ExactSums& sums, const Finished& groups, Writer& out) {
  const auto put_slowly = [&](int64_t i) {
    const int64_t group = groups.first + i;
    const int64_t size = groups.SizeOfGroup(i);
    if (size == 0 || !sums.IsFinite(group)) {
      out.Put(i, sums.pair(group).high / static_cast<double>(size));
    } else {
      out.Put(i, sums.Total(group).DividedBy(size));
    }
  };
  out.PutQuotients([&](int64_t i) { return sums.pair(groups.first + i); }, groups.Divisors(),
                   put_slowly);
  for (int64_t i = 0; sums.AnySpilled() && i < groups.count; ++i) {
    if (sums.HasSpilled(groups.first + i)) put_slowly(i);
  }
}

void PutLogs(const ExactSums& sums, const Finished& groups, Writer& out) {
  out.PutEach([&](int64_t i) {
    const int64_t group = groups.first + i;
    const double sum = sums.pair(group).high + sums.pair(group).low;
    const bool overflows = sums.IsFinite(group) && !std::isfinite(sum);
    return overflows || sums.HasSpilled(group) ? sums.Total(group).Log() : std::log(sum);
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
  if (IsInteger(plan.dtype)) return IntegerSumRecipe(plan, output);
  if (IsComplex(plan.dtype) && output.op == Op::kL1) return ComplexArithmeticRecipe(plan, output);
  return {ForEachPart(plan, {.make = MakeState<ExactSums>,
                             .dtype = WorkingDType(plan.dtype),
                             .flags = output.op == Op::kL1 ? ExactSums::kMagnitudes : 0,
                             .rereads = output.op == Op::kL1,
                             .skips_nan = plan.dtype == DType::kFloat32 && output.op != Op::kL1}),
          FinishFloatSums,
          {FloatSumDerivative, output.op == Op::kLogSum ? 2 : 0}};
}

}  // namespace tenfold::ops
