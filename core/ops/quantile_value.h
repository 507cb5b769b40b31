// Where a quantile lies among a group's sorted elements, and its exact value there.
#pragma once

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tenfold/core/ops/answer.h"
#include "tenfold/core/simd/keys.h"

namespace tenfold::ops {

// The longest group that is ordered within one tile. Such a row of 8-byte keys, and the copy that
// selection makes, take 256 KiB of the cache.
inline constexpr int64_t kLongestWholeGroup = 16384;

struct Quantile {
  double q;
  QuantileMethod method;
};

// The plan's median, if it has one, and then its quantiles.
std::vector<Quantile> QuantilesOf(const Plan& plan);

// Those of one of its outputs, in the order of that output's values.
absl::InlinedVector<Quantile, 8> QuantilesOf(const Plan& plan, Op op);

// `fraction` of the way from the element of rank `rank` to the next.
struct QuantilePosition {
  int64_t rank;
  double fraction;

  [[nodiscard]] int64_t upper_rank() const { return fraction > 0 ? rank + 1 : rank; }
};

// Precondition: size > 0.
QuantilePosition PositionOf(Quantile quantile, int64_t size);

// The ranks that the quantiles need, each once and in order.
using Ranks = absl::InlinedVector<int64_t, 8>;
Ranks RanksOf(std::span<const Quantile> quantiles, int64_t size);

// low + fraction * (high - low) as Writer::Put wants it for a float dtype, or NaN if a few doubles
// cannot give that.
double QuicklyBetween(double low, double high, double fraction, bool is_wide);

// low + fraction * (high - low), of the elements with those keys, for a result of this dtype.
Answer ValueBetween(const simd::KeyOrder& order, int64_t low_key, int64_t high_key, double fraction,
                    DType dtype);

}  // namespace tenfold::ops
