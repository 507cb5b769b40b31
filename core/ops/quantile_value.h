// Where a quantile lies among a group's sorted elements, and its exact value there.
#pragma once

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tenfold/core/aggregate/writer.h"

namespace tenfold::ops {

struct Quantile {
  double q;
  QuantileMethod method;
};

// The plan's median, if it has one, and then its quantiles.
std::vector<Quantile> QuantilesOf(const Plan& plan);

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

// Stores low + fraction * (high - low), rounded once. They are different elements, in order.
void PutBetween(const Scalar& low, const Scalar& high, double fraction, int64_t group, Writer& out);

}  // namespace tenfold::ops
