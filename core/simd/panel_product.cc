#include "tenfold/core/simd/panel_product.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/panel_product.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;
constexpr int64_t kLanes = hn::MaxLanes(D());

// A block's sums fill three quarters of the registers. A lone column needs four vectors to hide the
// latency of an addition.
constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int kBlockVectors = kHas32Registers ? 4 : 2;
constexpr int kLoneVectors = 4;
constexpr int kPlainColumns = 6;
constexpr int kCompensatedColumns = kHas32Registers ? 3 : 2;

// Adds `count` terms to the sums from `first` on, starting in `plane`, and overwrites the terms.
HWY_INLINE void AddTerms(double* terms, int64_t count, Expansions& sums, int64_t first, int plane) {
  const D d;
  for (; plane < sums.planes || sums.Widen(plane + 1); ++plane) {
    double* const entries = sums.Plane(plane) + first;
    V left = hn::Zero(d);
    for (int64_t i = 0; i < count; i += kLanes) {
      V sum = hn::LoadU(d, entries + i);
      const V error = AddReturningError(sum, hn::LoadU(d, terms + i));
      hn::StoreU(sum, d, entries + i);
      hn::StoreU(error, d, terms + i);
      left = hn::Or(left, hn::Abs(error));
    }
    if (hn::AllTrue(d, hn::Eq(left, hn::Zero(d)))) return;
  }
}

// At least the sum of the products' magnitudes, but for its own roundings.
HWY_INLINE V Reach(const PanelProduct& product, int64_t row, int64_t column) {
  return hn::LoadU(D(), &product.rows.greatest[row]) * hn::Set(D(), product.columns.norm[column]);
}

// Where a sum starts: three times a power of two that exceeds the reach. The sum then keeps its
// exponent, so each term is rounded to the same grid.
HWY_INLINE V Offset(const PanelProduct& product, int64_t row, int64_t column) {
  return hn::And(Reach(product, row, column), hn::Set(D(), HUGE_VAL)) * hn::Set(D(), 6);
}

// Takes what a block has for one column: its sums, and if it is compensated the sums of the rests.
HWY_NOINLINE void AddColumn(const PanelProduct& product, int64_t row, int64_t column, int64_t count,
                            double* sums, double* rests) {
  const D d;
  const hn::RebindToUnsigned<D> d_bits;
  const int64_t first = product.first + row + column * product.sums.pitch;
  AddTerms(sums, count, product.sums, first, 0);
  if (product.is_compensated) AddTerms(rests, count, product.sums, first, 1);
  if (product.radii == nullptr) return;
  const V error = hn::Set(d, product.is_compensated ? 0x1.01p-87 : 0x1.01p-45);
  for (int64_t i = 0; i < count; i += kLanes) {
    // A sum of nothing but zeros has no error, and could not be settled if it seemed to.
    auto shared = hn::Zero(d_bits);
    for (size_t word = 0; word < kPositionWords; ++word) {
      shared =
          hn::Or(shared, hn::And(hn::LoadU(d_bits, &product.rows.nonzero.words[word][row + i]),
                                 hn::Set(d_bits, product.columns.nonzero.words[word][column])));
    }
    const V radius = hn::IfThenZeroElse(hn::RebindMask(d, hn::Eq(shared, hn::Zero(d_bits))),
                                        Reach(product, row + i, column) * error);
    hn::StoreU(hn::LoadU(d, product.radii + first + i) + radius, d, product.radii + first + i);
  }
}

// a * b - taken, which is exact if it fits a double.
HWY_INLINE V RestOfProduct(V a, V b, V taken) {
  if constexpr (kHasFma) return hn::MulSub(a, b, taken);
  return (a * b - taken) + ProductError(D(), a, b, a * b);
}

template <bool kIsCompensated, int kVectors, int kColumns>
HWY_NOINLINE void AddBlock(const PanelProduct& product, int64_t row, const int64_t* columns,
                           const Positions& positions) {
  const D d;
  constexpr int kSums = kVectors * kColumns;
  std::array<V, kSums> sums;
  std::array<V, kSums> rests;
  std::array<const double*, kColumns> factors;
  HWY_UNROLL(24)
  for (int i = 0; i < kSums; ++i) {
    const int64_t column = columns[i / kVectors];
    factors[i / kVectors] = product.columns.values + column;
    rests[i] = hn::Zero(d);
    sums[i] = kIsCompensated ? Offset(product, row + i % kVectors * kLanes, column) : hn::Zero(d);
  }
  const double* const rows = product.rows.values + row;
  const int64_t row_pitch = product.rows.pitch;
  const int64_t column_pitch = product.columns.pitch;
  HWY_UNROLL(1)
  for (size_t word = 0; word < kPositionWords; ++word) {
    for (uint64_t rest = positions.words[word]; rest != 0; rest &= rest - 1) {
      const auto line = static_cast<int64_t>(64 * word + hwy::Num0BitsBelowLS1Bit_Nonzero64(rest));
      std::array<V, kVectors> a;
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) a[v] = hn::LoadU(d, rows + line * row_pitch + v * kLanes);
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) {
        const V b = hn::Set(d, factors[i / kVectors][line * column_pitch]);
        const V next = hn::MulAdd(a[i % kVectors], b, sums[i]);
        if constexpr (kIsCompensated) {
          rests[i] = rests[i] + RestOfProduct(a[i % kVectors], b, next - sums[i]);
        }
        sums[i] = next;
      }
    }
  }
  HWY_ALIGN std::array<std::array<double, kSums * kLanes>, 2> terms;
  HWY_UNROLL(24)
  for (int i = 0; i < kSums; ++i) {
    if constexpr (kIsCompensated) {
      sums[i] = sums[i] - Offset(product, row + i % kVectors * kLanes, columns[i / kVectors]);
      hn::StoreU(rests[i], d, &terms[1][i * kLanes]);
    }
    hn::StoreU(sums[i], d, &terms[0][i * kLanes]);
  }
  constexpr int64_t kRows = kVectors * kLanes;
  for (int c = 0; c < kColumns; ++c) {
    AddColumn(product, row, columns[c], kRows, &terms[0][c * kRows], &terms[1][c * kRows]);
  }
}

template <bool kIsCompensated, int kVectors, int kColumns>
HWY_INLINE void AddColumns(const PanelProduct& product, const int64_t* columns,
                           const Positions& positions) {
  const int64_t rows = RoundUp(product.rows.lanes, kLanes);
  int64_t row = 0;
  for (; row + kVectors * kLanes <= rows; row += kVectors * kLanes) {
    AddBlock<kIsCompensated, kVectors, kColumns>(product, row, columns, positions);
  }
  for (; row < rows; row += kLanes) {
    AddBlock<kIsCompensated, 1, kColumns>(product, row, columns, positions);
  }
}

// Columns share a block if they are nonzero at mostly the same positions.
template <bool kIsCompensated, int kColumns>
void AddAll(const PanelProduct& product) {
  std::array<int64_t, kMostPanelLanes> columns;
  const auto positions_of = [&](int64_t column) {
    return product.columns.nonzero[column] & product.rows.used;
  };
  int64_t count = 0;
  for (int64_t column = 0; column < product.columns.lanes; ++column) {
    if (product.wanted[column] && !positions_of(column).empty()) columns[count++] = column;
  }
  for (int64_t next = 0; next < count;) {
    Positions shared;
    int apart = 0;
    for (int c = 0; c < kColumns && next + kColumns <= count; ++c) {
      shared = shared | positions_of(columns[next + c]);
      apart += positions_of(columns[next + c]).count();
    }
    if (3 * apart > 2 * kColumns * shared.count()) {
      AddColumns<kIsCompensated, kBlockVectors, kColumns>(product, &columns[next], shared);
      next += kColumns;
    } else {
      AddColumns<kIsCompensated, kLoneVectors, 1>(product, &columns[next],
                                                  positions_of(columns[next]));
      ++next;
    }
  }
}

void AddPanelProductKernel(const PanelProduct& product) {
  product.is_compensated ? AddAll<true, kCompensatedColumns>(product)
                         : AddAll<false, kPlainColumns>(product);
}

void AddExpansionsKernel(Expansions& from, Expansions& to) {
  constexpr int64_t kAtATime = 512;
  to.has_overflowed |= from.has_overflowed;
  for (int plane = 0; plane < from.planes; ++plane) {
    for (int64_t first = 0; first < from.plane_size; first += kAtATime) {
      AddTerms(from.Plane(plane) + first, std::min(kAtATime, from.plane_size - first), to, first,
               plane);
    }
  }
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(AddPanelProductKernel);
HWY_EXPORT(AddExpansionsKernel);

void AddPanelProduct(const PanelProduct& product) {
  HWY_DYNAMIC_DISPATCH(AddPanelProductKernel)(product);
}

void AddExpansions(Expansions& from, Expansions& to) {
  HWY_DYNAMIC_DISPATCH(AddExpansionsKernel)(from, to);
}

}  // namespace tenfold::simd
#endif
