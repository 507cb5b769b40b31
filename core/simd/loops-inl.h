// The two loops that every kernel runs in: along rows and down columns.
//
// A kernel derives from LaneKernel and says how one vector lane accumulates:
//   Fields Start() const                      an empty accumulator
//   void Add(Fields&, Input, const Step&)     takes one element in each lane
//   void Combine(Fields&, const Fields&)      takes in another accumulator
// and may replace Settle and Finish. Run leaves field f of group g in summary[f][g].
#if defined(TENFOLD_SIMD_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_SIMD_LOOPS_INL_H
#undef TENFOLD_SIMD_LOOPS_INL_H
#else
#define TENFOLD_SIMD_LOOPS_INL_H
#endif

#include <array>

#include "hwy/highway.h"
#include "tenfold/core/simd/lookahead.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Settle runs after at most this many calls of Add.
inline constexpr int kAddsPerSettle = 4;
static_assert(kBandLines / 2 == kAddsPerSettle);
// Where there is a better target, the baseline is built for size.
inline constexpr bool kIsTuned = HWY_TARGET != HWY_STATIC_TARGET || HWY_TARGETS == HWY_TARGET;

template <typename InputType, typename LaneType, size_t kFieldCount>
struct LaneKernel {
  using In = InputType;
  using Lane = LaneType;
  using D = hn::ScalableTag<Lane>;
  using DIn = hn::Rebind<In, D>;
  using DInt = hn::RebindToSigned<D>;
  using V = hn::Vec<D>;
  using Input = hn::Vec<DIn>;
  using Fields = std::array<V, kFieldCount>;

  struct Step {
    V parameter;             // The lanes' groups' entries of `parameters`.
    hn::Vec<DInt> position;  // The lanes' places within their groups.
    int64_t line;
    int64_t column;
  };

  static constexpr D d{};
  static constexpr size_t kFields = kFieldCount;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  // Independent accumulators along a row: enough to hide latency, few enough for the registers.
  static constexpr int kChains = kFields == 1 ? 4 : kFields <= 4 ? 2 : 1;
  static constexpr int kRounds = 1;  // The fewest adds to each of them between calls of Settle.
  static constexpr bool kHasParameters = false;

  HWY_INLINE Fields Start() const {
    Fields fields;
    for (V& field : fields) field = hn::Zero(d);
    return fields;
  }
  HWY_INLINE void Settle(Fields& /*fields*/) const {}
  HWY_INLINE void Finish(Fields& /*fields*/) const {}

  const Lane* parameters = nullptr;  // One per group, padded like a summary.
};

template <class Kernel>
HWY_INLINE typename Kernel::Input LoadInput(const std::byte* line, int64_t column) {
  return hn::LoadU(typename Kernel::DIn(),
                   reinterpret_cast<const typename Kernel::In*>(line) + column);
}

#if HWY_TARGET != HWY_SCALAR
// Starts with the second `kBytes` of `v`.
template <size_t kBytes, class D>
HWY_INLINE hn::Vec<D> MovedDown([[maybe_unused]] D d, hn::Vec<D> v) {
  if constexpr (kBytes < 16) {
    return hn::CombineShiftRightBytes<kBytes>(d, v, v);
  } else if constexpr (kBytes == sizeof(v) / 2) {
    return hn::ConcatLowerUpper(d, v, v);
  } else {
    return hn::SwapAdjacentBlocks(v);
  }
}
#endif

// Leaves the combination of all lanes in the first.
template <size_t kBytes, class Kernel>
HWY_INLINE void CombineLanes([[maybe_unused]] Kernel& kernel,
                             [[maybe_unused]] typename Kernel::Fields& fields) {
  if constexpr (kBytes >= sizeof(typename Kernel::Lane)) {
#if HWY_TARGET != HWY_SCALAR
    typename Kernel::Fields other;
    HWY_UNROLL(16)
    for (size_t f = 0; f < Kernel::kFields; ++f) {
      other[f] = MovedDown<kBytes>(Kernel::d, fields[f]);
    }
    kernel.Combine(fields, other);
    CombineLanes<kBytes / 2>(kernel, fields);
#endif
  }
}

// Adds the row from `column` on, when that is less than a round of all chains.
template <class Kernel>
HWY_INLINE void AddRowEnd(Kernel& kernel, typename Kernel::Fields& fields,
                          typename Kernel::Step step, const std::byte* row, int64_t length) {
  constexpr int64_t kLanes = Kernel::kLanes;
  const typename Kernel::DInt d_int;
  for (; step.column + kLanes <= length; step.column += kLanes) {
    kernel.Add(fields, LoadInput<Kernel>(row, step.column), step);
    kernel.Settle(fields);
    step.position = hn::Add(step.position, hn::Set(d_int, kLanes));
  }
  const int64_t rest = length - step.column;
  if (rest == 0) return;
  // The last vector steps back to stay inside the row, and lanes it has seen before are dropped.
  const bool is_short = length < kLanes;
  const auto is_new =
      is_short ? hn::FirstN(Kernel::d, rest) : hn::Not(hn::FirstN(Kernel::d, kLanes - rest));
  step.column = is_short ? 0 : length - kLanes;
  step.position = hn::Iota(d_int, static_cast<hn::TFromD<decltype(d_int)>>(step.column));
  typename Kernel::Fields added = fields;
  kernel.Add(added, LoadInput<Kernel>(row, step.column), step);
  kernel.Settle(added);
  HWY_UNROLL(16)
  for (size_t f = 0; f < Kernel::kFields; ++f) {
    fields[f] = hn::IfThenElse(is_new, added[f], fields[f]);
  }
}

template <class Kernel>
HWY_INLINE void RunRows(Kernel& kernel, const Tile tile, Prefetcher& prefetcher,
                        const Summary<typename Kernel::Lane> summary) {
  constexpr int64_t kLanes = Kernel::kLanes;
  constexpr int64_t kSize = sizeof(typename Kernel::In);
  constexpr int kChains = kIsTuned ? Kernel::kChains : 1;
  constexpr int kRounds = !kIsTuned ? 1 : std::max(kAddsPerSettle / kChains, Kernel::kRounds);
  constexpr int64_t kStride = kLanes * kChains * kRounds;
  const typename Kernel::DInt d_int;
  for (int64_t line = 0; line < tile.lines; ++line) {
    const std::byte* row = tile.data + line * tile.pitch;
    typename Kernel::Step step{hn::Zero(Kernel::d), hn::Iota(d_int, 0), line, 0};
    if constexpr (Kernel::kHasParameters) {
      step.parameter = hn::Set(Kernel::d, kernel.parameters[line]);
    }
    std::array<typename Kernel::Fields, kChains> chains;
    HWY_UNROLL(4)
    for (auto& chain : chains) chain = kernel.Start();
    while (step.column + kStride <= tile.length) {
      prefetcher.Advance<kStride * kSize>();
      HWY_UNROLL(16)
      for (int add = 0; add < kChains * kRounds; ++add) {
        kernel.Add(chains[add % kChains], LoadInput<Kernel>(row, step.column), step);
        step.column += kLanes;
        step.position = hn::Add(step.position, hn::Set(d_int, kLanes));
      }
      HWY_UNROLL(4)
      for (auto& chain : chains) kernel.Settle(chain);
    }
    if (step.column < tile.length) prefetcher.Advance<kStride * kSize / 2>();
    typename Kernel::Fields fields = chains[0];
    AddRowEnd(kernel, fields, step, row, tile.length);
    HWY_UNROLL(4)
    for (int chain = 1; chain < kChains; ++chain) kernel.Combine(fields, chains[chain]);
    CombineLanes<kLanes * sizeof(typename Kernel::Lane) / 2>(kernel, fields);
    kernel.Finish(fields);
    HWY_UNROLL(16)
    for (size_t f = 0; f < Kernel::kFields; ++f) summary[f][line] = hn::GetLane(fields[f]);
  }
}

// Adds the next few lines to every column. The summary holds the accumulators between bands, so
// memory is read along its lines. Most bands are whole and neither first nor last: `kInner`.
template <bool kInner, class Kernel>
HWY_INLINE void AddBand(Kernel& kernel, const Tile& tile, int64_t first_line,
                        Prefetcher& prefetcher, const Summary<typename Kernel::Lane>& summary) {
  constexpr int64_t kLanes = Kernel::kLanes;
  const typename Kernel::DInt d_int;
  constexpr int64_t kInputBytes = kLanes * sizeof(typename Kernel::In);
  const std::byte* band = tile.data + first_line * tile.pitch;
  const int64_t count = std::min<int64_t>(tile.lines - first_line, kBandLines);
  const bool is_first = !kInner && first_line == 0;
  const bool is_last = !kInner && first_line + count == tile.lines;
  const int64_t last_column = std::max<int64_t>(tile.length - kLanes, 0);
  const auto first_position = hn::Set(d_int, static_cast<hn::TFromD<decltype(d_int)>>(first_line));
  for (int64_t slot = 0; slot < tile.length; slot += kLanes) {
    if constexpr (kInner) prefetcher.Advance<kBandLines * kInputBytes>();
    typename Kernel::Step step{hn::Zero(Kernel::d), first_position, first_line,
                               std::min(slot, last_column)};
    if constexpr (Kernel::kHasParameters) {
      step.parameter = hn::LoadU(Kernel::d, kernel.parameters + step.column);
    }
    typename Kernel::Fields fields = kernel.Start();
    if (!is_first) {
      HWY_UNROLL(16)
      for (size_t f = 0; f < Kernel::kFields; ++f) {
        fields[f] = hn::Load(Kernel::d, summary[f] + slot);
      }
    }
    HWY_UNROLL(8)
    for (int line = 0; line < kBandLines; ++line) {
      if (!kInner && line == count) break;
      if constexpr (!kInner) prefetcher.Advance<kInputBytes>();
      if (line == kAddsPerSettle) kernel.Settle(fields);
      kernel.Add(fields, LoadInput<Kernel>(band + line * tile.pitch, step.column), step);
      ++step.line;
      step.position = hn::Add(step.position, hn::Set(d_int, 1));
    }
    kernel.Settle(fields);
    if (is_last) kernel.Finish(fields);
    HWY_UNROLL(16)
    for (size_t f = 0; f < Kernel::kFields; ++f) hn::Store(fields[f], Kernel::d, summary[f] + slot);
  }
}

template <class Kernel>
HWY_INLINE void RunColumns(Kernel& kernel, const Tile tile, Prefetcher& prefetcher,
                           const Summary<typename Kernel::Lane> summary) {
  for (int64_t line = 0; line < tile.lines; line += kBandLines) {
    if (kIsTuned && line > 0 && line + kBandLines < tile.lines) {
      AddBand<kIsTuned>(kernel, tile, line, prefetcher, summary);
    } else {
      AddBand<false>(kernel, tile, line, prefetcher, summary);
    }
  }
  // The last vector stepped back to stay inside the lines; this moves its new columns into place.
  const int64_t rest = tile.length % Kernel::kLanes;
  if (rest == 0 || tile.length < Kernel::kLanes) return;
  for (size_t f = 0; f < Kernel::kFields; ++f) {
    auto* slot = summary[f] + tile.length - rest;
    std::copy_n(slot + Kernel::kLanes - rest, rest, slot);
  }
}

// Returns the kernel, for what it has gathered about the whole tile.
template <class Kernel>
HWY_NOINLINE Kernel Run(const Kernel& prototype, const Tile& tile,
                        const Summary<typename Kernel::Lane>& summary) {
  Kernel kernel = prototype;
  Lookahead& lookahead = Lookahead::OfThisThread();
  const Prefetcher start = lookahead.StartPass(tile, sizeof(typename Kernel::In));
  Prefetcher prefetcher = start;
  if (tile.by_rows) {
    RunRows(kernel, tile, prefetcher, summary);
  } else {
    RunColumns(kernel, tile, prefetcher, summary);
  }
  lookahead.EndPass(prefetcher);
  return Kernel(kernel);  // Copies let the working kernel and prefetcher stay in registers.
}

}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
