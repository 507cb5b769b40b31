// The ops on one group, each by its definition in docs/semantics.md and in rational arithmetic.
#pragma once

#include <gmpxx.h>

#include <vector>

#include "tests/core/engine/harness.h"

namespace tenfold {

struct Member {
  Wide value;
  int64_t index;
  Wide weight;
};
using Members = std::vector<Member>;

mpq_class Rational(Wide value);
// 64 bits, the last of which is set if any were lost, so that it rounds as the rational does.
Wide RoundedToOdd(const mpq_class& rational);

// Ascending with -0 first, or only a NaN if there is one.
std::vector<Wide> Sorted(const Members& members);

// Precondition of all but RunsOf: the group has an element.
Wide QuantileOf(const std::vector<Wide>& sorted, double q, QuantileMethod method);
Wide ModeOf(const std::vector<Wide>& sorted);
Wide MadOf(const std::vector<Wide>& sorted);
std::vector<Wide> WeightedQuantilesOf(Members members, const Quantiles& quantiles);
Wide ShapeStatisticOf(Op op, const Members& members);
// Precondition: the indices rise.
Wide RunsOf(Op op, const Members& members, int64_t min_length);

}  // namespace tenfold
