// Adds the products of one, two or three operands of a tile, in any real dtypes, to exact totals.
// A Factor belongs to the thread that made it.
#pragma once

#include "tenfold/core/aggregate/exact_totals.h"
#include "tenfold/core/simd/product_sum.h"

namespace tenfold::ops {

constexpr bool FitsFloat32(DType dtype) { return SizeOf(dtype) <= 2 || dtype == DType::kFloat32; }

// Finite floats, with what is known of their bits.
struct Piece {
  simd::FloatTile floats;
  simd::BitRange range;
  int least = 0;  // No magnitude but 0 is below 2^least.
};

// An operand, ready to be multiplied.
struct Factor {
  using Room = std::array<Buffer, 2>;

  // The factor lasts as long as the tile and the room do.
  Factor(const Tile& tile, DType dtype, bool is_weight, Room& room);

  Tile tile;
  DType dtype;
  bool is_weight;
  bool is_finite = true;
  // They add up to the finite elements. A 64-bit integer may take two, and zeros take none.
  absl::InlinedVector<Piece, 2> pieces;
};

// Infinities and NaN follow IEEE 754, except that a weight of 0, which comes last, hides them.
// Unless `targets` is empty, the factors are one row, and product i goes to group targets[i].
void AddProducts(std::span<const Factor* const> factors, simd::Targets targets, ExactTotals& totals,
                 Workspace& workspace);

// The same for the third or fourth powers of one factor, except that a total which is not finite
// may have either sign.
void AddPowers(const Factor& x, int power, simd::Targets targets, ExactTotals& totals,
               Workspace& workspace);

}  // namespace tenfold::ops
