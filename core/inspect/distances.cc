#include "tenfold/core/inspect/distances.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "tenfold/core/inspect/moments.h"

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

template <typename Bits>
Screening ScreenAs(RowPair& rows, const uint8_t* a_missing, const uint8_t* b_missing) {
  thread_local std::array<simd::Buffer, 2> buffers;
  const simd::StagedTile a_out(rows.a, sizeof(Bits), buffers[0]);
  const simd::StagedTile b_out(rows.b, sizeof(Bits), buffers[1]);
  const simd::Tile a = std::exchange(rows.a, a_out.tile);
  const simd::Tile b = std::exchange(rows.b, b_out.tile);
  const int64_t infinity = InfinityBits(rows.dtype);
  Screening screening;
  for (int64_t i = 0; i < a.length; ++i) {
    const auto x = a.Cell<Bits>(0, i);
    const auto y = b.Cell<Bits>(0, i);
    const auto [lesser, greater] = std::minmax<int64_t>(
        {x & std::numeric_limits<Bits>::max(), y & std::numeric_limits<Bits>::max()});
    const bool misses_a = a_missing != nullptr && a_missing[i] != 0;
    const bool misses_b = b_missing != nullptr && b_missing[i] != 0;
    const bool is_kept = !misses_a && !misses_b && greater < infinity;
    a_out.Line<Bits>(0)[i] = is_kept ? x : 0;
    b_out.Line<Bits>(0)[i] = is_kept ? y : 0;
    if (is_kept) continue;
    ++screening.dropped;
    if (misses_a || misses_b) {
      screening.differing += misses_a != misses_b ? 1 : 0;
    } else if (x != y && lesser <= infinity) {
      ++screening.differing;
      auto& first = greater > infinity ? screening.lone_nan : screening.lone_infinity;
      if (!first) first = i;
    }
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
  return VisitFloatBits(
      rows.dtype, [&]<typename Bits>(Bits) { return ScreenAs<Bits>(rows, a_missing, b_missing); });
}

}  // namespace tenfold::inspect
