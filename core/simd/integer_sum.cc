#include "tenfold/core/simd/integer_sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/integer_sum.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

// Sums elements, or their squares, in lanes wide enough for a whole tile.
template <typename In, typename Lane, bool kSquares = false>
struct WideningSum : LaneKernel<In, Lane, 1> {
  using Base = typename WideningSum::LaneKernel;
  using typename Base::Fields;
  static constexpr int kChains = 1;

  HWY_INLINE void Add(Fields& sum, typename Base::Input x, const typename Base::Step&) const {
    const auto wide = Widen(Base::d, x);
    if constexpr (kSquares) {
      sum[0] = hn::Add(sum[0], hn::Mul(wide, wide));
    } else {
      sum[0] = hn::Add(sum[0], wide);
    }
  }
  HWY_INLINE void Combine(Fields& sum, const Fields& other) const {
    sum[0] = hn::Add(sum[0], other[0]);
  }

  static void AddTo(const Tile& tile, Buffer& scratch, Uint128* totals) {
    const Summary<Lane> sums(tile, 1, scratch);
    Run(WideningSum(), tile, sums);
    for (int64_t group = 0; group < tile.groups(); ++group) totals[group] += sums[0][group];
  }
};

// Sums the elements with wrap-around, and their upper halves without. The difference between the
// two is the sum of the lower halves, which fits a lane.
template <typename In, typename Lane, bool kSquares = false>
struct HalvesSum : LaneKernel<In, Lane, 2> {
  using Base = typename HalvesSum::LaneKernel;
  using typename Base::Fields;
  static constexpr int kChains = 1;
  static constexpr int kHalf = 4 * sizeof(Lane);

  HWY_INLINE void Add(Fields& sums, typename Base::Input x, const typename Base::Step&) const {
    auto term = Widen(Base::d, x);
    if constexpr (kSquares) term = hn::Mul(term, term);
    sums[0] = hn::Add(sums[0], term);
    sums[1] = hn::Add(sums[1], hn::ShiftRight<kHalf>(term));
  }
  HWY_INLINE void Combine(Fields& sums, const Fields& other) const {
    sums[0] = hn::Add(sums[0], other[0]);
    sums[1] = hn::Add(sums[1], other[1]);
  }

  static void AddTo(const Tile& tile, Buffer& scratch, Uint128* totals) {
    using Unsigned = std::make_unsigned_t<Lane>;
    const Summary<Lane> sums(tile, 2, scratch);
    Run(HalvesSum(), tile, sums);
    for (int64_t group = 0; group < tile.groups(); ++group) {
      const Uint128 upper = static_cast<Uint128>(sums[1][group]) << kHalf;
      const Unsigned lower = static_cast<Unsigned>(sums[0][group]) - static_cast<Unsigned>(upper);
      totals[group] += upper + lower;
    }
  }
};

// Along a row, one instruction adds up eight bytes. Signed ones are biased to unsigned first.
template <typename In>
void AddByteRows(const Tile tile, Uint128* totals) {
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int kBias = std::is_signed_v<In> ? 0x80 : 0;
  const auto bias = hn::Set(d, kBias);
  Lookahead& lookahead = Lookahead::OfThisThread();
  const Prefetcher start = lookahead.StartPass(tile, 1);
  Prefetcher prefetcher = start;
  for (int64_t line = 0; line < tile.lines; ++line) {
    const std::byte* row = tile.data + line * tile.pitch;
    const auto* bytes = reinterpret_cast<const uint8_t*>(row);
    const int64_t whole = tile.length / kLanes * kLanes;
    const int64_t rest = tile.length - whole;
    const auto is_new = whole == 0 ? hn::FirstN(d, rest) : hn::Not(hn::FirstN(d, kLanes - rest));
    const auto last = hn::LoadU(d, bytes + std::max<int64_t>(tile.length - kLanes, 0));
    auto sums = hn::SumsOf8(hn::IfThenElseZero(is_new, hn::Xor(last, bias)));
    for (int64_t column = 0; column < whole; column += kLanes) {
      prefetcher.Advance<kLanes>();
      sums = hn::Add(sums, hn::SumsOf8(hn::Xor(hn::LoadU(d, bytes + column), bias)));
    }
    const uint64_t sum = hn::GetLane(hn::SumOfLanes(hn::DFromV<decltype(sums)>(), sums));
    totals[line] += static_cast<int64_t>(sum) - kBias * tile.length;
  }
  lookahead.EndPass(prefetcher);
}

void AddSumsKernel(DType dtype, const Tile& tile, Buffer& scratch, Uint128* totals) {
  switch (dtype) {
    case DType::kInt8:
      if (tile.by_rows) return AddByteRows<int8_t>(tile, totals);
      return WideningSum<int8_t, int16_t>::AddTo(tile, scratch, totals);
    case DType::kUint8:
      if (tile.by_rows) return AddByteRows<uint8_t>(tile, totals);
      return WideningSum<uint8_t, uint16_t>::AddTo(tile, scratch, totals);
    case DType::kInt16:
      return WideningSum<int16_t, int32_t>::AddTo(tile, scratch, totals);
    case DType::kUint16:
      return WideningSum<uint16_t, int32_t>::AddTo(tile, scratch, totals);
    case DType::kInt32:
      return HalvesSum<int32_t, int32_t>::AddTo(tile, scratch, totals);
    case DType::kUint32:
      return HalvesSum<uint32_t, uint32_t>::AddTo(tile, scratch, totals);
    case DType::kInt64:
      return HalvesSum<int64_t, int64_t>::AddTo(tile, scratch, totals);
    default:
      return HalvesSum<uint64_t, uint64_t>::AddTo(tile, scratch, totals);
  }
}

// Not every target multiplies 64-bit lanes, so this one is left to the compiler.
template <typename In>
void AddWordSquares(const Tile& tile, Uint128* totals) {
  using Wide = std::conditional_t<std::is_signed_v<In>, int64_t, uint64_t>;
  for (int64_t line = 0; line < tile.lines; ++line) {
    Uint128 row_total = 0;
    for (int64_t column = 0; column < tile.length; ++column) {
      const Wide value = tile.Cell<In>(line, column);
      const auto square = static_cast<uint64_t>(value * value);
      if (tile.by_rows) {
        row_total += square;
      } else {
        totals[column] += square;
      }
    }
    if (tile.by_rows) totals[line] += row_total;
  }
}

void AddSquaresKernel(DType dtype, const Tile& tile, Buffer& scratch, Uint128* totals) {
  switch (dtype) {
    case DType::kInt8:
      return WideningSum<int8_t, int32_t, true>::AddTo(tile, scratch, totals);
    case DType::kUint8:
      return WideningSum<uint8_t, int32_t, true>::AddTo(tile, scratch, totals);
    case DType::kInt16:
      return HalvesSum<int16_t, int32_t, true>::AddTo(tile, scratch, totals);
    case DType::kUint16:
      return HalvesSum<uint16_t, uint32_t, true>::AddTo(tile, scratch, totals);
    case DType::kInt32:
      return AddWordSquares<int32_t>(tile, totals);
    default:
      return AddWordSquares<uint32_t>(tile, totals);
  }
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(AddSumsKernel);
HWY_EXPORT(AddSquaresKernel);

void AddIntegerSums(DType dtype, const Tile& tile, Buffer& scratch, Uint128* totals) {
  HWY_DYNAMIC_DISPATCH(AddSumsKernel)(dtype, tile, scratch, totals);
}

void AddIntegerSquares(DType dtype, const Tile& tile, Buffer& scratch, Uint128* totals) {
  HWY_DYNAMIC_DISPATCH(AddSquaresKernel)(dtype, tile, scratch, totals);
}

}  // namespace tenfold::simd
#endif
