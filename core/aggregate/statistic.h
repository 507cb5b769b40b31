// The statistics that follow from exact sums, each rounded once. Thread-safe.
//
// One formula is worked out in up to three kinds of number: doubles with an error bound, pairs of
// doubles with one, and long arithmetic for the few groups whose rounding those leave open.
#pragma once

#include "tenfold/core/aggregate/recipe.h"
#include "tenfold/core/aggregate/sum_source.h"

namespace tenfold::ops {

// Sums over each group of the input x and its second y, with each term times its weight. Only those
// that the op reads need be set.
struct Sums {
  const SumSource* weight = nullptr;  // Null stands for the group's size.
  // The second entries are those of the imaginary part, where the result is real.
  std::array<const SumSource*, 2> x{};
  std::array<const SumSource*, 2> xx{};
  const SumSource* y = nullptr;
  const SumSource* yy = nullptr;
  const SumSource* xy = nullptr;
};

// For sum, mean, sum_square, l2, rms, var, std, dot, cov, corr and cosine.
void PutStatistic(Op op, const Sums& sums, const Finished& groups, Writer& out);

// Rounds the sums themselves.
inline void PutTotals(const SumSource& totals, const Finished& groups, Writer& out) {
  PutStatistic(Op::kSum, {.x = {&totals}}, groups, out);
}

}  // namespace tenfold::ops
