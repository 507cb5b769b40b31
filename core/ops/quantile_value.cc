#include "tenfold/core/ops/quantile_value.h"

#include <cmath>

namespace tenfold::ops {
namespace {

Real RealOf(const Scalar& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return Real::OfInteger(*integer);
  if (const auto* integer = std::get_if<uint64_t>(&value)) return Real::OfInteger(*integer);
  return Real::OfDouble(ToDouble(value));
}

// The value as Writer::Put wants it for a float dtype, or NaN if a few doubles cannot give that.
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

}  // namespace

std::vector<Quantile> QuantilesOf(const Plan& plan) {
  std::vector<Quantile> quantiles;
  if (std::ranges::count(plan.outputs, Op::kMedian, &OutputPlan::op) != 0) {
    quantiles.push_back({0.5, QuantileMethod::kLinear});
  }
  if (!plan.quantiles) return quantiles;
  for (const double q : plan.quantiles->q) quantiles.push_back({q, plan.quantiles->method});
  return quantiles;
}

QuantilePosition PositionOf(Quantile quantile, int64_t size) {
  const auto last = static_cast<double>(size - 1);
  double position = quantile.q * last;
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
      position = std::max(std::ceil(quantile.q * static_cast<double>(size)) - 1, 0.0);
      break;
  }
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

void PutBetween(const Scalar& low, const Scalar& high, double fraction, int64_t group,
                Writer& out) {
  const double from = ToDouble(low);
  const double to = ToDouble(high);
  if (std::isinf(from) || std::isinf(to)) return out.Put(group, from + to);
  const bool are_exact = std::holds_alternative<double>(low) || std::max(-from, to) < 0x1p53;
  if (are_exact && !IsInteger(out.dtype())) {
    const double value = QuicklyBetween(from, to, fraction, out.is_wide());
    if (!std::isnan(value)) return out.Put(group, value);
  }
  out.Put(group, RealOf(low) + Real::OfDouble(fraction) * (RealOf(high) - RealOf(low)));
}

}  // namespace tenfold::ops
