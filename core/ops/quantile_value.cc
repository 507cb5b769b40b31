#include "tenfold/core/ops/quantile_value.h"

#include <cmath>

namespace tenfold::ops {
namespace {

// Hyndman and Fan's position, by NumPy's steps so that each rounds as it does there.
double PlottingPosition(double q, double n, double alpha, double beta) {
  return n * q + (alpha + q * (1 - alpha - beta)) - 1;
}

}  // namespace

double QuicklyBetween(double low, double high, double fraction, bool is_wide) {
  if (const Pair sum = TwoSum(low, high); fraction == 0.5 && std::isnormal(sum.high / 4)) {
    return (is_wide ? sum.high : ToOddDouble(sum)) / 2;
  }
  const Pair gap = TwoSum(high, -low);
  if (gap.low != 0) return kNan;
  if (is_wide) return std::fma(fraction, gap.high, low);
  const Pair step = TwoProduct(fraction, gap.high);
  if (std::abs(step.high) < 0x1p-900) return kNan;
  const Pair sum = TwoSum(low, step.high);
  return ToOddDouble({sum.high, ToOddDouble({sum.low, step.low})});
}

std::vector<Quantile> QuantilesOf(const Plan& plan) {
  std::vector<Quantile> quantiles;
  if (std::ranges::count(plan.outputs, Op::kMedian, &OutputPlan::op) != 0) {
    quantiles.push_back({0.5, QuantileMethod::kLinear});
  }
  if (!plan.quantiles) return quantiles;
  for (const double q : plan.quantiles->q) quantiles.push_back({q, plan.quantiles->method});
  return quantiles;
}

absl::InlinedVector<Quantile, 8> QuantilesOf(const Plan& plan, Op op) {
  if (op == Op::kMedian) return {{0.5, QuantileMethod::kLinear}};
  absl::InlinedVector<Quantile, 8> quantiles;
  for (const double q : plan.quantiles->q) quantiles.push_back({q, plan.quantiles->method});
  return quantiles;
}

QuantilePosition PositionOf(Quantile quantile, int64_t size) {
  const double q = quantile.q;
  const auto n = static_cast<double>(size);
  const auto last = static_cast<double>(size - 1);
  double position = q * last;
  switch (quantile.method) {
    case QuantileMethod::kLinear:
      break;
    case QuantileMethod::kLower:
      position = std::floor(position);
      break;
    case QuantileMethod::kHigher:
      position = std::ceil(position);
      break;
    case QuantileMethod::kNearest:
      position = std::nearbyint(position);
      break;
    case QuantileMethod::kMidpoint:
      position = (std::floor(position) + std::ceil(position)) / 2;
      break;
    case QuantileMethod::kInvertedCdf:
      position = std::ceil(q * n) - 1;
      break;
    case QuantileMethod::kAveragedInvertedCdf:
      position = (std::ceil(q * n) - 1 + std::floor(q * n)) / 2;
      break;
    case QuantileMethod::kClosestObservation:
      position = std::nearbyint(q * n) - 1;
      break;
    case QuantileMethod::kInterpolatedInvertedCdf:
      position = PlottingPosition(q, n, 0, 1);
      break;
    case QuantileMethod::kHazen:
      position = PlottingPosition(q, n, 0.5, 0.5);
      break;
    case QuantileMethod::kWeibull:
      position = PlottingPosition(q, n, 0, 0);
      break;
    case QuantileMethod::kMedianUnbiased:
      position = PlottingPosition(q, n, 1.0 / 3, 1.0 / 3);
      break;
    case QuantileMethod::kNormalUnbiased:
      position = PlottingPosition(q, n, 0.375, 0.375);
      break;
  }
  if (position <= 0) return {0, 0};
  if (position >= last) return {size - 1, 0};
  const auto rank = static_cast<int64_t>(position);
  return {rank, position - static_cast<double>(rank)};
}

Ranks RanksOf(std::span<const Quantile> quantiles, int64_t size) {
  Ranks ranks;
  for (const Quantile quantile : quantiles) {
    const QuantilePosition position = PositionOf(quantile, size);
    ranks.insert(ranks.end(), {position.rank, position.upper_rank()});
  }
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

Answer ValueBetween(const simd::KeyOrder& order, int64_t low_key, int64_t high_key, double fraction,
                    DType dtype) {
  const Scalar low = order.ValueOf(low_key);
  if (fraction == 0 || low_key == high_key) return AnswerOf(low);
  const Scalar high = order.ValueOf(high_key);
  const double from = ToDouble(low);
  const double to = ToDouble(high);
  if (std::isinf(from) || std::isinf(to)) return from + to;
  const bool are_exact = std::holds_alternative<double>(low) || std::max(-from, to) < 0x1p53;
  if (are_exact && !IsInteger(dtype)) {
    const double value = QuicklyBetween(from, to, fraction, RealPartOf(dtype) == DType::kFloat64);
    if (!std::isnan(value)) return value;
  }
  return AnswerOf(RealOf(low) + Real::OfDouble(fraction) * (RealOf(high) - RealOf(low)), dtype);
}

}  // namespace tenfold::ops
