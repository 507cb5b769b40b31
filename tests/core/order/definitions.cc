#include "tests/core/order/definitions.h"

#include <mpfr.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace tenfold {
namespace {

// As NumPy's source has it, with its rule for the fraction applied.
double VirtualIndex(double q, double n, QuantileMethod method) {
  const auto plotted = [&](double alpha, double beta) {
    return n * q + (alpha + q * (1 - alpha - beta)) - 1;
  };
  if (method == QuantileMethod::kAveragedInvertedCdf) {
    const double index = n * q - 1;
    return std::floor(index) + (index == std::floor(index) ? 0.5 : 1);
  }
  if (method == QuantileMethod::kClosestObservation) {
    const double index = n * q - 1 - 0.5;
    return index == std::floor(index) && std::fmod(index, 2) == 1 ? index : std::floor(index) + 1;
  }
  if (method == QuantileMethod::kInterpolatedInvertedCdf) return plotted(0, 1);
  if (method == QuantileMethod::kHazen) return plotted(0.5, 0.5);
  if (method == QuantileMethod::kWeibull) return plotted(0, 0);
  if (method == QuantileMethod::kMedianUnbiased) return plotted(1 / 3.0, 1 / 3.0);
  if (method == QuantileMethod::kNormalUnbiased) return plotted(3 / 8.0, 3 / 8.0);
  return q * (n - 1);
}

// Rounded to odd. Truncating the square to 200 bits moves it past no square of 64.
Wide RootOf(const mpq_class& square) {
  mpfr_t wide;
  mpfr_t root;
  mpfr_init2(wide, 200);
  mpfr_init2(root, 64);
  const int lost = mpfr_set_q(wide, square.get_mpq_t(), MPFR_RNDZ);
  if ((mpfr_sqrt(root, wide, MPFR_RNDZ) != 0 || lost != 0) && mpfr_min_prec(root) < 64) {
    mpfr_nextabove(root);
  }
  const Wide value = mpfr_get_ld(root, MPFR_RNDN);
  mpfr_clear(wide);
  mpfr_clear(root);
  return value;
}

// xarray's steps, where `shares` are the cumulative weights from 0 to 1.
Wide WeightedLinear(const Members& members, const std::vector<mpq_class>& shares,
                    const mpq_class& effective_size, double q) {
  const mpq_class h = (effective_size - 1) * Rational(q) + 1;
  const mpq_class low = (h - 1) / effective_size;
  const mpq_class high = h / effective_size;
  std::vector<Wide> used;
  mpq_class sum;
  Wide infinities = 0;
  for (size_t i = std::upper_bound(shares.begin(), shares.end(), low) - shares.begin() - 1;
       i < members.size() && shares[i] < high; ++i) {
    const Wide value = used.emplace_back(members[i].value);
    const mpq_class part = std::min(shares[i + 1], high) - std::max(shares[i], low);
    if (std::isinf(value)) infinities += value;
    if (std::isfinite(value)) sum += Rational(value) * part * effective_size;
  }
  if (used.front() == used.back()) return used.back();
  return infinities != 0 ? infinities : RoundedToOdd(sum);
}

bool SortsBefore(Wide a, Wide b) { return a != b ? a < b : std::signbit(a) && !std::signbit(b); }

}  // namespace

mpq_class Rational(Wide value) {
  mpfr_t number;
  mpfr_init2(number, std::numeric_limits<Wide>::digits);
  mpfr_set_ld(number, value, MPFR_RNDN);
  mpq_class rational;
  mpfr_get_q(rational.get_mpq_t(), number);
  mpfr_clear(number);
  return rational;
}

Wide RoundedToOdd(const mpq_class& rational) {
  mpfr_t number;
  mpfr_init2(number, 64);
  const int error = mpfr_set_q(number, rational.get_mpq_t(), MPFR_RNDZ);
  if (error != 0 && mpfr_min_prec(number) < 64) {
    rational > 0 ? mpfr_nextabove(number) : mpfr_nextbelow(number);
  }
  const Wide value = mpfr_get_ld(number, MPFR_RNDN);
  mpfr_clear(number);
  return value;
}

std::vector<Wide> Sorted(const Members& members) {
  std::vector<Wide> sorted;
  for (const Member& member : members) {
    if (std::isnan(member.value)) return {reference::kNan};
    sorted.push_back(member.value);
  }
  std::sort(sorted.begin(), sorted.end(), SortsBefore);
  return sorted;
}

Wide QuantileOf(const std::vector<Wide>& sorted, double q, QuantileMethod method) {
  const auto size = static_cast<double>(sorted.size());
  if (method == QuantileMethod::kInvertedCdf) {
    size_t taken = std::max<size_t>(static_cast<size_t>(q * size), 1);
    if (static_cast<double>(taken) < q * size) ++taken;
    return sorted[taken - 1];
  }
  const double position = std::clamp(VirtualIndex(q, size, method), 0.0, size - 1);
  const auto below = static_cast<size_t>(position);
  const double fraction = position - static_cast<double>(below);
  const Wide low = sorted[below];
  if (fraction == 0 || method == QuantileMethod::kLower) return low;
  const Wide high = sorted[below + 1];
  if (method == QuantileMethod::kHigher) return high;
  if (method == QuantileMethod::kNearest) {
    return fraction < 0.5 || (fraction == 0.5 && below % 2 == 0) ? low : high;
  }
  if (std::isinf(low) || std::isinf(high) || (low == 0 && high == 0)) return low + high;
  const mpq_class share = Rational(method == QuantileMethod::kMidpoint ? 0.5 : fraction);
  return RoundedToOdd((1 - share) * Rational(low) + share * Rational(high));
}

Wide ModeOf(const std::vector<Wide>& sorted) {
  if (std::isnan(sorted[0])) return reference::kNan;
  std::map<Wide, int64_t> counts;
  for (const Wide value : sorted) ++counts[value == 0 ? 0 : value];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

Wide MadOf(const std::vector<Wide>& sorted) {
  const size_t low = (sorted.size() - 1) / 2;
  const size_t high = sorted.size() / 2;
  if (!std::isfinite(sorted[low]) || !std::isfinite(sorted[high])) return reference::kNan;
  const mpq_class median = (Rational(sorted[low]) + Rational(sorted[high])) / 2;
  std::vector<mpq_class> distances;
  for (const Wide value : sorted) {
    if (std::isfinite(value)) distances.emplace_back(abs(Rational(value) - median));
  }
  if (high >= distances.size()) return INFINITY;
  std::sort(distances.begin(), distances.end());
  return RoundedToOdd((distances[low] + distances[high]) / 2);
}

std::vector<Wide> WeightedQuantilesOf(Members members, const Quantiles& quantiles) {
  std::erase_if(members, [](const Member& member) { return member.weight == 0; });
  const auto spoils = [](const Member& member) {
    return std::isnan(member.value) || !std::isfinite(member.weight);
  };
  std::vector<Wide> values;
  if (members.empty() || std::ranges::any_of(members, spoils)) {
    values.assign(quantiles.q.size(), reference::kNan);
    return values;
  }
  std::ranges::sort(members, SortsBefore, &Member::value);
  std::vector<mpq_class> shares = {0};
  mpq_class squares;
  for (const Member& member : members) {
    const mpq_class weight = Rational(member.weight);
    shares.push_back(mpq_class(shares.back() + weight));
    squares += weight * weight;
  }
  const mpq_class total = shares.back();
  for (mpq_class& share : shares) share /= total;
  for (const double q : quantiles.q) {
    if (quantiles.method == QuantileMethod::kLinear) {
      values.push_back(WeightedLinear(members, shares, total * total / squares, q));
      continue;
    }
    const auto reached = std::partition_point(
        shares.begin() + 1, shares.end(),
        [q](const mpq_class& share) { return static_cast<double>(RoundedToOdd(share)) < q; });
    values.push_back(members[reached - shares.begin() - 1].value);
  }
  return values;
}

Wide ShapeStatisticOf(Op op, const Members& members) {
  const mpq_class size = Rational(static_cast<Wide>(members.size()));
  mpq_class total;
  for (const Member& member : members) {
    if (!std::isfinite(member.value)) return reference::kNan;
    total += Rational(member.value);
  }
  // The deviations are multiplied by the size, which changes neither ratio.
  mpq_class second;
  mpq_class higher;
  for (const Member& member : members) {
    const mpq_class deviation = size * Rational(member.value) - total;
    const mpq_class square = deviation * deviation;
    second += square;
    higher += square * (op == Op::kSkew ? deviation : square);
  }
  if (second == 0) return reference::kNan;
  second /= size;
  higher /= size;
  if (op == Op::kKurtosis) return RoundedToOdd(higher / (second * second) - 3);
  return sgn(higher) * RootOf(higher * higher / (second * second * second));
}

Wide RunsOf(Op op, const Members& members, int64_t min_length) {
  std::vector<int64_t> lengths = {0};
  int64_t last_true = -2;
  for (const Member& member : members) {
    if (member.value == 0) continue;
    if (member.index != last_true + 1) lengths.push_back(0);
    ++lengths.back();
    last_true = member.index;
  }
  if (op == Op::kLongestRun) return std::ranges::max(lengths);
  return std::ranges::count_if(lengths, [&](int64_t length) { return length >= min_length; });
}

}  // namespace tenfold
