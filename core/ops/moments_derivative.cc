#include "tenfold/core/ops/moments_derivative.h"

#include <cmath>

namespace tenfold::ops {
namespace {

absl::StatusOr<Expression> MomentsDerivative(Point& at, const Expression& seed) {
  Expression x = at.input();
  if (at.op() == Op::kSumSquare) return Weigh(x, seed) * 2;
  const bool centered = at.op() == Op::kVar || at.op() == Op::kStd;
  const std::vector<Op> ops = centered ? std::vector{Op::kStd, Op::kMean} : std::vector{at.op()};
  TENFOLD_ASSIGN_OR_RETURN(auto moments, at.Reduce(ops, x));

  // A group whose spread is near either end of float64's range is scaled toward the middle.
  // A spread of 0 may have underflowed, but only if the elements are tiny too.
  const auto is_extreme = [&](int64_t group) {
    const double spread = moments[0].values.values<double>()[group];
    if (spread != 0) return spread > 0x1p900 || spread < 0x1p-900;
    return centered && at.plan().dtype == DType::kFloat64 &&
           std::abs(moments[1].values.values<double>()[group]) < 0x1p-800;
  };
  bool scaled = false;
  for (int64_t group = 0; group < at.plan().group_count && !scaled; ++group)
    scaled = is_extreme(group);
  Expression down = 1.0;
  Expression up = 1.0;
  if (scaled) {
    const Expression spread = moments[0].value;
    down = Select(Less(0x1p900, spread), 0x1p-100, 1);
    // With so small a spread, either all of a group's elements are tiny or they are all equal.
    up = Select(Less(spread, 0x1p-900) * Less(-0x1p-800, x) * Less(x, 0x1p-800), 0x1p200, 1);
    x = x * down * up;
    TENFOLD_ASSIGN_OR_RETURN(moments, at.Reduce(ops, x));
  }
  const Expression& spread = moments[0].value;
  if (at.op() == Op::kL2) return Weigh(Select(spread, x / spread, 0), seed);
  TENFOLD_ASSIGN_OR_RETURN(const Expression count, at.Counts());
  if (at.op() == Op::kRms) return Weigh(Select(spread, x / spread / count, 0), seed);

  // What rounding took from the mean can be as large as float64 elements' deviations.
  Expression deviation = x - moments[1].value;
  if (at.plan().dtype == DType::kFloat64) {
    TENFOLD_ASSIGN_OR_RETURN(const auto residue, at.Reduce({Op::kMean}, deviation));
    deviation = deviation - residue[0].value;
  }
  const Expression ddof = at.ddof();
  const Expression freedom = Select(Less(ddof, count), count - ddof, NAN);
  if (at.op() == Op::kStd) return Weigh(Select(spread, deviation / (spread * freedom), 0), seed);
  // A tiny slope stays scaled up until the seed is in.
  const Expression weighed = Weigh(deviation / (freedom * down * 0.5), seed);
  return scaled ? weighed / up : weighed;
}

}  // namespace

DerivativeRule MomentsDerivativeRule(Op op) {
  if (op == Op::kVar || op == Op::kStd) return {MomentsDerivative, 4};
  if (op == Op::kL2 || op == Op::kSumSquare || op == Op::kRms) return {MomentsDerivative, 2};
  return {};
}

}  // namespace tenfold::ops
