#include "tenfold/core/simd/labelled_sums.h"

#include <algorithm>
#include <cmath>

#include "tenfold/core/simd/float_environment.h"

namespace tenfold::simd {
namespace {

// Elements are made ready by vectors, a few at a time. They are then taken from each quarter in
// turn, since neighbours often share a label, and an update has to wait for the one before.
TENFOLD_VECTORIZED void AddRow(const Tile row, const Tile codes, uint32_t labels, bool skip_nan,
                               SumAndCount* __restrict table) {
  constexpr int64_t kQuarter = 128;
  alignas(64) uint32_t entries[4 * kQuarter];
  alignas(64) double terms[4 * kQuarter];
  for (int64_t first = 0; first < row.length; first += 4 * kQuarter) {
    const int64_t count = std::min(4 * kQuarter, row.length - first);
    for (int64_t i = 0; i < count; ++i) {
      const auto x = row.Cell<float>(0, first + i);
      const uint32_t entry = std::min(codes.Cell<uint32_t>(0, first + i), labels);
      entries[i] = (skip_nan & std::isnan(x) ? labels : entry) * sizeof(SumAndCount);
      terms[i] = entries[i] == labels * sizeof(SumAndCount) ? 0 : x;
    }
    const auto add = [&](int64_t i) {
      *reinterpret_cast<SumAndCount*>(reinterpret_cast<char*>(table) + entries[i]) +=
          SumAndCount{terms[i], 1};
    };
    const int64_t quarter = count / 4;
    for (int64_t i = 0; i < quarter; ++i) {
      __builtin_prefetch(row.data + (first + kQuarter * 2 * 4 + 4 * i) * sizeof(float));
      __builtin_prefetch(codes.data + (first + kQuarter * 2 * 4 + 4 * i) * sizeof(int32_t));
#pragma GCC unroll 4
      for (int64_t part = 0; part < 4; ++part) add(part * quarter + i);
    }
    for (int64_t i = 4 * quarter; i < count; ++i) add(i);
  }
}

}  // namespace

// The table escapes to the calls that clear and read the flag, so no update moves past them.
bool TrySumByLabel(const Tile& rows, const Tile& codes, int64_t labels, bool skip_nan,
                   SumAndCount* table) {
  if (!InexactFlagWorks()) return false;
  ClearInexactFlag();
  for (int64_t line = 0; line < rows.lines; ++line) {
    AddRow({rows.data + line * rows.pitch, 0, 1, rows.length}, {codes.data + line * codes.pitch},
           labels, skip_nan, table + line * (labels + 1));
  }
  return !InexactFlag();
}

}  // namespace tenfold::simd
