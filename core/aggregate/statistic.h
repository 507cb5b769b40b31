// The statistics that follow from exact sums, each rounded once. Thread-safe.
//
// One formula is worked out in up to three kinds of number: doubles with an error bound, pairs of
// doubles with one, and long arithmetic for the few groups whose rounding those leave open.
#pragma once

#include <optional>

#include "tenfold/core/aggregate/recipe.h"
#include "tenfold/core/aggregate/sum_source.h"

namespace tenfold::ops {

// Only those that a formula reads need be set. Without kOne, a group's weight is its size.
using Sums = std::array<const SumSource*, simd::kSumCount>;

// Nothing unless the op is a sum, a mean, a moment or an op on pairs. That of a complex sum or mean
// is for its real part.
std::optional<simd::Formula> FormulaOf(Op op, const Plan& plan);

enum Variable : uint8_t { kRealPart, kImagPart, kSecondInput, kWeight, kVariableCount };

// Those whose product is a term of the sum. A weight comes last.
absl::InlinedVector<Variable, 4> VariablesOf(simd::Sum sum, bool is_weighted);

// A bit for each sum that the formula reads.
unsigned SumsReadBy(const simd::Formula& formula);

simd::Grid GridOf(DType dtype);

void PutStatistic(const simd::Formula& formula, const Sums& sums, const Finished& groups,
                  Writer& out);

// For the groups' op, on one real input, or part of one, without weights.
inline void PutStatistic(const SumSource* x, const SumSource* xx, const Finished& groups,
                         Writer& out) {
  Sums sums{};
  sums[simd::kX] = x;
  sums[simd::kXX] = xx;
  PutStatistic(FormulaOf(groups.op, groups.plan).value(), sums, groups, out);
}

// Rounds the sums themselves.
inline void PutTotals(const SumSource& totals, const Finished& groups, Writer& out) {
  PutStatistic({}, {nullptr, &totals}, groups, out);
}

}  // namespace tenfold::ops
