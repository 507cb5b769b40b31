#include "tenfold/core/inspect/distances.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "tenfold/core/inspect/element_bits.h"

namespace tenfold::inspect {
namespace {

// A float of the size of `Bits`, where 16 bits are bfloat16.
template <typename Bits>
inline double FloatAt(const simd::Tile& row, int64_t i) {
  if constexpr (sizeof(Bits) == 8) return row.Cell<double>(0, i);
  if constexpr (sizeof(Bits) == 4) return row.Cell<float>(0, i);
  return std::bit_cast<float>(uint32_t{row.Cell<uint16_t>(0, i)} << 16);
}

// Distances are compared by their bits, which puts NaN above infinity.
template <typename Bits>
TENFOLD_VECTORIZED Distances MeasureAs(const simd::Tile a, const simd::Tile b,
                                       const Tolerances tolerances) {
  int64_t largest = 0;
  int64_t differing = 0;
  for (int64_t i = 0; i < a.length; ++i) {
    const double y = FloatAt<Bits>(b, i);
    const double distance = std::abs(FloatAt<Bits>(a, i) - y);
    largest = std::max(largest, std::bit_cast<int64_t>(distance));
    differing += distance > tolerances.absolute + tolerances.relative * std::abs(y) ? 1 : 0;
  }
  return {std::bit_cast<double>(largest), differing};
}

// What becomes of one pair of elements. Each member is a mask.
template <typename Bits>
struct PairKind {
  PairKind(Bits x, Bits y, uint8_t x_missing, uint8_t y_missing, Bits infinity) {
    const auto x_size = static_cast<Bits>(x & std::numeric_limits<Bits>::max());
    const auto y_size = static_cast<Bits>(y & std::numeric_limits<Bits>::max());
    const Bits has_x = MaskIf<Bits>(x_missing == 0);
    const Bits has_y = MaskIf<Bits>(y_missing == 0);
    const Bits are_finite = MaskIf<Bits>(std::max(x_size, y_size) < infinity);
    const Bits x_is_nan = MaskIf<Bits>(x_size > infinity);
    const Bits y_is_nan = MaskIf<Bits>(y_size > infinity);
    is_kept = has_x & has_y & are_finite;
    misses_one = has_x ^ has_y;
    has_lone_nan = has_x & has_y & (x_is_nan ^ y_is_nan);
    has_lone_infinity = has_x & has_y & ~(are_finite | x_is_nan | y_is_nan) & MaskIf<Bits>(x != y);
  }

  Bits is_kept;
  Bits misses_one;
  Bits has_lone_nan;
  Bits has_lone_infinity;
};

template <typename Bits>
TENFOLD_VECTORIZED Screening ScreenAs(const RowPair rows, const uint8_t* __restrict a_missing,
                                      const uint8_t* __restrict b_missing, Bits* __restrict a_out,
                                      Bits* __restrict b_out) {
  const auto infinity = static_cast<Bits>(InfinityBits(rows.dtype));
  const auto kind_at = [&](int64_t i) {
    return PairKind<Bits>(rows.a.Cell<Bits>(0, i), rows.b.Cell<Bits>(0, i), a_missing[i],
                          b_missing[i], infinity);
  };
  TileCount<Bits> kept = 0;
  TileCount<Bits> half_missing = 0;
  TileCount<Bits> lone = 0;
  for (int64_t i = 0; i < rows.a.length; ++i) {
    const PairKind<Bits> kind = kind_at(i);
    a_out[i] = rows.a.Cell<Bits>(0, i) & kind.is_kept;
    b_out[i] = rows.b.Cell<Bits>(0, i) & kind.is_kept;
    kept += kind.is_kept & 1;
    half_missing += kind.misses_one & 1;
    lone += (kind.has_lone_nan | kind.has_lone_infinity) & 1;
  }
  Screening screening{.dropped = rows.a.length - kept, .differing = half_missing + lone};
  for (int64_t i = 0; lone > 0 && i < rows.a.length && !screening.lone_nan; ++i) {
    if (kind_at(i).has_lone_nan != 0) screening.lone_nan = i;
    if (kind_at(i).has_lone_infinity != 0 && !screening.lone_infinity) screening.lone_infinity = i;
  }
  return screening;
}

template <typename Visitor>
auto VisitFloatBits(DType dtype, const Visitor& visit) {
  if (dtype == DType::kBfloat16) return visit(int16_t{});
  return dtype == DType::kFloat32 ? visit(int32_t{}) : visit(int64_t{});
}

}  // namespace

Distances MeasureDistances(const RowPair& rows, const Tolerances& tolerances) {
  return VisitFloatBits(
      rows.dtype, [&]<typename Bits>(Bits) { return MeasureAs<Bits>(rows.a, rows.b, tolerances); });
}

int64_t FindDistance(const RowPair& rows, double distance) {
  return VisitFloatBits(rows.dtype, [&]<typename Bits>(Bits) {
    int64_t i = 0;
    while (i + 1 < rows.a.length &&
           std::abs(FloatAt<Bits>(rows.a, i) - FloatAt<Bits>(rows.b, i)) != distance) {
      ++i;
    }
    return i;
  });
}

Screening Screen(RowPair& rows, const uint8_t* a_missing, const uint8_t* b_missing) {
  thread_local std::array<simd::Buffer, 2> buffers;
  const simd::StagedTile a(rows.a, SizeOf(rows.dtype), buffers[0]);
  const simd::StagedTile b(rows.b, SizeOf(rows.dtype), buffers[1]);
  const RowPair given = std::exchange(rows, {rows.dtype, a.tile, b.tile});
  return VisitFloatBits(rows.dtype, [&]<typename Bits>(Bits) {
    return ScreenAs(given, MarksOrNone(a_missing), MarksOrNone(b_missing), a.Line<Bits>(0),
                    b.Line<Bits>(0));
  });
}

}  // namespace tenfold::inspect
