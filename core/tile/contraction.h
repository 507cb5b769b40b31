// Recognizes a reduction that is a matrix product, such as a covariance matrix or the means of a
// field over many regions.
//
// The kept axes of such a contraction are its rows, its columns and batch axes. Each operand is on
// the row side, which does not vary along the columns, or on the column side, which does not vary
// along the rows. Every sum that the ops need is then the product of one matrix from each side.
#pragma once

#include <bitset>
#include <optional>

#include "tenfold/core/simd/statistic.h"
#include "tenfold/core/tile/operands.h"

namespace tenfold::engine {

using AxisSet = std::bitset<kMaxRank>;

struct Contraction {
  struct Side {
    AxisSet axes;
    int64_t lanes = 1;  // The product of their extents.
    // The operands that it has, and the parts of the mask that do not vary along the other's axes.
    Operands operands;
  };

  Side rows;
  Side columns;       // The kernel skips this side's zeros, so weights are here if they can be.
  int64_t depth = 1;  // The positions of a group.
};

// Nothing unless it is a contraction, and one that is quicker as a matrix product.
std::optional<Contraction> ContractionOf(const Program& program, const Operands& operands);

// The axes along which any leaf of the graph moves.
AxisSet VaryingAxes(const graph::NodePtr& root);

// The sums of products that the program keeps, with a bit for each simd::Sum.
unsigned KeptSums(const Program& program);

// How often each role is a factor of a sum's terms.
using Powers = std::array<uint8_t, ops::kRoles>;
Powers PowersOf(simd::Sum sum, const Plan& plan);
// Only those of the operands that the side has.
Powers PowersOf(simd::Sum sum, const Plan& plan, const Contraction::Side& side);

}  // namespace tenfold::engine
