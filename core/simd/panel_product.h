// The register-blocked kernel of matrix products. It holds a few vectors of one panel's lanes
// against a few single lanes of another, and skips the positions where either has only zeros.
//
// The plain method is a fused multiply-add for each product. The compensated one takes four
// operations, after Rump, Ogita and Oishi's ExtractScalar: the sum starts from a constant so large
// that it keeps its exponent, so that its change is exactly the part of a product that it took, and
// a second sum takes the rest. Either is exact if the two panels' bits are few enough.
#pragma once

#include <bitset>

#include "tenfold/core/simd/panel.h"

namespace tenfold::simd {

// The most that the `bits` of two panels may add up to, for an exact product by each method. Each
// sum gives up 8 bits to the carries of kPanelDepth terms.
inline constexpr int kPlainProductBits = 45;
inline constexpr int kCompensatedProductBits = 87;

// A matrix of sums, each the unrounded sum of its entries in a few planes. As in ExactTotals, each
// plane takes the rounding errors of the one before.
struct Expansions {
  static constexpr int kMostPlanes = 8;

  [[nodiscard]] double* Plane(int plane) const { return entries + plane * plane_size; }
  // Makes sure that so many planes are in use. False, and `has_overflowed`, if there are too few.
  bool Widen(int count) {
    has_overflowed |= count > kMostPlanes;
    for (; planes < std::min(count, kMostPlanes); ++planes) {
      std::fill_n(Plane(planes), plane_size, 0);
    }
    return count <= kMostPlanes;
  }

  double* entries = nullptr;  // Room for kMostPlanes.
  int64_t plane_size = 0;     // A multiple of kLanePadding, as is the pitch.
  int64_t pitch = 0;          // From one column to the next.
  int planes = 0;
  bool has_overflowed = false;
};

using LaneSet = std::bitset<kMostPanelLanes>;

// Lane i of `rows` times lane j of `columns`, for each j that is `wanted`, is added to the sum at
// first + i + j * pitch.
struct PanelProduct {
  const Panel& rows;
  const Panel& columns;
  const LaneSet& wanted;
  bool is_compensated;
  Expansions& sums;
  int64_t first;
  double* radii;  // Unless it is null, this plane takes a bound on each error.
};

// Precondition: the panels are finite, and no product is near overflow or underflow.
void AddPanelProduct(const PanelProduct& product);

// Adds sums of the same shape, and overwrites those.
void AddExpansions(Expansions& from, Expansions& to);

}  // namespace tenfold::simd
