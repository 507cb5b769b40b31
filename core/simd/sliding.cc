// A sum is the two slices' sums added, which rounds once. A mean is as safe: a rounding boundary
// times the count is itself a double, so a correctly rounded quotient lands on a boundary only if
// the true one does. A variance is n Σx² − (Σx)² in pairs of doubles, whose low parts do round. It
// is rounded at both ends of its error bound, and stands if those agree. That never settles a
// variance of 0, so runs of equal elements are counted as well.
#include "tenfold/core/simd/sliding.h"

#include <bit>
#include <cmath>

#include "tenfold/core/simd/pieces.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/sliding.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/estimate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using estimate::AboutInverse;
using estimate::All;
using estimate::D;
using estimate::Remainder;
using estimate::V;
using Statistic = SlidingSums::Statistic;

template <typename T>
Magnitudes MagnitudesAs(const Tile tile) {
  using Bits = hwy::MakeSigned<T>;
  constexpr int64_t kBytesAhead = 4096;
  const hn::ScalableTag<Bits> d;
  constexpr auto kInfinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  const auto magnitude_bits = hn::Set(d, kMagnitude);
  const int64_t ahead = CeilDiv(kBytesAhead, tile.length * int64_t{sizeof(T)}) * tile.pitch;
  auto overall = hn::Zero(d);
  auto greatest = hn::Zero(d);
  auto below_least = magnitude_bits;  // One less than 0 wraps to this.
  for (int64_t line = 0; line < tile.lines; ++line) {
    const auto* bits = reinterpret_cast<const Bits*>(tile.data + line * tile.pitch);
    for (int64_t column = 0; column < tile.length; column += hn::MaxLanes(d)) {
      PrefetchAt(bits + column, ahead);
      const auto magnitude = hn::And(hn::LoadU(d, bits + column), magnitude_bits);
      overall = hn::Max(overall, magnitude);
      greatest = hn::Max(greatest,
                         hn::IfThenZeroElse(hn::Gt(magnitude, hn::Set(d, kInfinity)), magnitude));
      below_least =
          hn::Min(below_least, hn::And(hn::Sub(magnitude, hn::Set(d, 1)), magnitude_bits));
    }
  }
  const Bits below = hn::GetLane(hn::MinOfLanes(d, below_least));
  return {std::bit_cast<T>(hn::GetLane(hn::MaxOfLanes(d, greatest))),
          below < kInfinity ? std::bit_cast<T>(below + 1) : 0,
          hn::GetLane(hn::MaxOfLanes(d, overall)) > kInfinity};
}

// What one element adds to a window, or what all of a window's do.
struct Slices {
  V high;
  V low;
  V count;
  V squares_high;
  V squares_low;
};

template <class Operation>
HWY_INLINE Slices Combine(const Slices& a, const Slices& b, Operation operation) {
  return {operation(a.high, b.high), operation(a.low, b.low), operation(a.count, b.count),
          operation(a.squares_high, b.squares_high), operation(a.squares_low, b.squares_low)};
}
struct Adding {
  HWY_INLINE V operator()(V a, V b) const { return a + b; }
};
struct Subtracting {
  HWY_INLINE V operator()(V a, V b) const { return a - b; }
};

// The windows of one vector of columns.
template <typename T, Statistic kStatistic, bool kIsSplit, bool kHasGaps>
class Columns {
 public:
  static constexpr bool kIsWide = std::is_same_v<T, double>;
  static constexpr bool kIsSpread = kStatistic >= Statistic::kVariance;

  HWY_INLINE Columns(const SlidingSums& sums, int64_t column)
      : state_(sums.state + column),
        length_(sums.values.length),
        rounder_(All(sums.rounder)),
        square_rounder_(All(sums.square_rounder)),
        ddof_(All(sums.ddof)),
        sum_doubt_(All(sums.doubt)),
        sums_{Field(SlidingSums::kHigh), Field(SlidingSums::kLow), Field(SlidingSums::kCount),
              Field(SlidingSums::kSquaresHigh), Field(SlidingSums::kSquaresLow)},
        last_(Field(SlidingSums::kLast)),
        run_(Field(SlidingSums::kRun)),
        gaps_spread_(sums.gaps_spread) {}

  HWY_INLINE void Save() const {
    SetField(SlidingSums::kHigh, sums_.high);
    if constexpr (kIsSplit) SetField(SlidingSums::kLow, sums_.low);
    if constexpr (kHasGaps) SetField(SlidingSums::kCount, sums_.count);
    if constexpr (kIsSpread) {
      SetField(SlidingSums::kSquaresHigh, sums_.squares_high);
      SetField(SlidingSums::kSquaresLow, sums_.squares_low);
      SetField(SlidingSums::kLast, last_);
      SetField(SlidingSums::kRun, run_);
    }
  }

  HWY_INLINE void Enter(const std::byte* entering) {
    sums_ = Combine(sums_, SlicesOf(Noted(Load(entering))), Adding());
  }
  HWY_INLINE void Leave(const std::byte* leaving) {
    sums_ = Combine(sums_, SlicesOf(Load(leaving)), Subtracting());
  }
  HWY_INLINE void Replace(const std::byte* leaving, const std::byte* entering) {
    const Slices change =
        Combine(SlicesOf(Noted(Load(entering))), SlicesOf(Load(leaving)), Subtracting());
    sums_ = Combine(sums_, change, Adding());
  }

  // The window now has so many lines.
  HWY_INLINE void SetLines(int64_t lines) {
    const V count = All(static_cast<double>(lines));
    least_count_ = kStatistic == Statistic::kSum ? All(0) : ddof_ + All(1);
    if constexpr (kHasGaps) {
      if (gaps_spread_) least_count_ = hn::Max(least_count_, count);
    } else {
      SetCount(count);
    }
  }

  // False if a rounding is in doubt.
  HWY_INLINE bool Finish(T* out) {
    if constexpr (kHasGaps) SetCount(sums_.count);
    // The high sum is a multiple of the low one's last place, so Dekker's Fast2Sum is exact.
    const V sum = kIsSplit ? sums_.high + sums_.low : sums_.high;
    const V sum_low = sums_.low - (sum - sums_.high);
    if constexpr (kIsSpread) {
      return FinishSpread(sum, sum_low, out);
    } else {
      V value = kIsSplit && !kIsWide ? RoundToOdd(D(), sum, sum_low) : sum;
      if constexpr (kStatistic == Statistic::kMean && kIsWide) {
        const V quotient = sum * inverse_;
        value = quotient + (Remainder(sum, quotient, count_) + sum_low) / count_;
      } else if constexpr (kStatistic == Statistic::kMean) {
        value = value / count_;
      }
      hn::StoreU(Narrowed(kHasGaps ? NanIfTooFew(value) : value), Tag(), out);
      return true;
    }
  }

 private:
  using Tag = hn::Rebind<T, D>;

  [[nodiscard]] HWY_INLINE V Field(int field) const {
    return hn::LoadU(D(), state_ + field * length_);
  }
  HWY_INLINE void SetField(int field, V value) const {
    hn::StoreU(value, D(), state_ + field * length_);
  }
  static HWY_INLINE V Load(const std::byte* elements) {
    return Widen(D(), hn::LoadU(Tag(), reinterpret_cast<const T*>(elements)));
  }
  static HWY_INLINE hn::Vec<Tag> Narrowed(V value) {
    if constexpr (kIsWide) {
      return value;
    } else {
      return hn::DemoteTo(Tag(), value);
    }
  }
  [[nodiscard]] HWY_INLINE V NanIfTooFew(V value) const {
    return hn::IfThenElse(hn::Lt(count_, least_count_), All(NAN), value);
  }

  // Counts how many of the latest elements are equal.
  HWY_INLINE V Noted(V x) {
    if constexpr (kIsSpread) {
      const V run = hn::IfThenElseZero(hn::Eq(x, last_), run_) + All(1);
      run_ = kHasGaps ? hn::IfThenElse(hn::Eq(x, x), run, run_) : run;
      last_ = kHasGaps ? hn::IfThenElse(hn::Eq(x, x), x, last_) : x;
    }
    return x;
  }

  [[nodiscard]] HWY_INLINE Slices SlicesOf(V x) const {
    const auto is_there = hn::Eq(x, x);
    if constexpr (kHasGaps) x = hn::IfThenElseZero(is_there, x);
    const V high = kIsSplit ? (x + rounder_) - rounder_ : x;
    const V square = hn::MulAdd(x, x, square_rounder_) - square_rounder_;
    return {high, x - high, hn::IfThenElseZero(is_there, All(1)), square,
            kHasFma ? hn::MulSub(x, x, square) : hn::Neg(Remainder(square, x, x))};
  }

  HWY_INLINE void SetCount(V count) {
    count_ = count;
    divisor_ = kIsSpread ? count * (count - ddof_) : count;
    inverse_ = All(1) / divisor_;
    doubt_ = sum_doubt_ * count * inverse_;
  }

  HWY_INLINE bool FinishSpread(V sum, V sum_low, T* out) const {
    // The dividend is high + low.
    const V scaled = count_ * sums_.squares_high;
    V low = hn::MulAdd(count_, sums_.squares_low,
                       ProductError(D(), count_, sums_.squares_high, scaled));
    if constexpr (kIsSplit) low = hn::NegMulAdd(sum + sum, sum_low, low);
    V high = Remainder(scaled, sum, sum);
    if constexpr (kIsWide) {
      const V square = sum * sum;
      high = scaled - square;
      low = low + (((scaled - high) - square) - ProductError(D(), sum, sum, square));
    }
    // The result is the pair of doubles value + trifle, and `doubt` bounds its error.
    V value = (high + low) * inverse_;
    V trifle = kIsWide ? (Remainder(high, value, divisor_) + low) * inverse_ : All(0);
    V doubt = kIsWide ? doubt_ : hn::MulAdd(hn::Abs(value), All(0x1p-48), doubt_);
    if constexpr (kStatistic == Statistic::kDeviation) {
      const V root = hn::Sqrt(hn::Max(value, doubt));
      if constexpr (kIsWide) trifle = (Remainder(value, root, root) + trifle) / (root + root);
      doubt = doubt * AboutInverse(root);
      value = root;
    }
    const auto is_constant = hn::Ge(run_, count_);
    const V below = kIsWide ? value + (trifle - doubt) : value - doubt;
    const V above = kIsWide ? value + (trifle + doubt) : value + doubt;
    const auto result = Narrowed(NanIfTooFew(hn::IfThenZeroElse(is_constant, above)));
    const auto is_open = hn::Lt(Narrowed(hn::IfThenZeroElse(is_constant, below)), result);
    hn::StoreU(hn::IfThenElse(is_open, hn::Set(Tag(), HUGE_VALF), result), Tag(), out);
    return hn::AllFalse(Tag(), is_open);
  }

  double* state_;
  int64_t length_;
  V rounder_;
  V square_rounder_;
  V ddof_;
  V sum_doubt_;
  Slices sums_;
  V last_;
  V run_;
  V count_ = All(0);
  V least_count_ = All(0);
  V divisor_ = All(0);
  V inverse_ = All(0);
  V doubt_ = All(0);
  bool gaps_spread_;
};

template <typename T, Statistic kStatistic, bool kIsSplit, bool kHasGaps>
HWY_NOINLINE bool SlideAs(const SlidingSums& sums, int64_t first_end, int64_t rows, T* results) {
  const Tile tile = sums.values;
  const int64_t width = sums.width;
  const int64_t last_end = first_end + rows - 1;
  bool all_settled = true;
  for (int64_t column = 0; column < tile.length; column += hn::MaxLanes(D())) {
    Columns<T, kStatistic, kIsSplit, kHasGaps> columns(sums, column);
    const std::byte* top = tile.data + column * sizeof(T);
    if (results == nullptr) {
      for (int64_t end = first_end; end <= last_end; ++end) {
        columns.Enter(top + (end - 1) * tile.pitch);
      }
      columns.Save();
      continue;
    }
    T* out = results + column;
    for (int64_t end = first_end; end <= last_end;) {
      if (end > width && end <= tile.lines) {
        columns.SetLines(width);
        for (const int64_t last = std::min(last_end, tile.lines); end <= last; ++end) {
          columns.Replace(top + (end - 1 - width) * tile.pitch, top + (end - 1) * tile.pitch);
          all_settled &= columns.Finish(out);
          out += tile.length;
        }
        continue;
      }
      if (end <= tile.lines) columns.Enter(top + (end - 1) * tile.pitch);
      if (end > width) columns.Leave(top + (end - 1 - width) * tile.pitch);
      columns.SetLines(std::min(end, tile.lines) - std::max<int64_t>(end - width, 0));
      all_settled &= columns.Finish(out);
      out += tile.length;
      ++end;
    }
    columns.Save();
  }
  return all_settled;
}

template <Statistic kStatistic, bool kHasGaps>
bool SlideStatistic(const SlidingSums& sums, int64_t end, int64_t rows, std::byte* out) {
  if (sums.is_wide) {
    return SlideAs<double, kStatistic, true, kHasGaps>(sums, end, rows,
                                                       reinterpret_cast<double*>(out));
  }
  auto* narrow = reinterpret_cast<float*>(out);
  return sums.is_split ? SlideAs<float, kStatistic, true, kHasGaps>(sums, end, rows, narrow)
                       : SlideAs<float, kStatistic, false, kHasGaps>(sums, end, rows, narrow);
}

template <bool kHasGaps>
bool SlideWith(const SlidingSums& sums, int64_t end, int64_t rows, std::byte* out) {
  using enum Statistic;
  if (sums.statistic == kSum) return SlideStatistic<kSum, kHasGaps>(sums, end, rows, out);
  if (sums.statistic == kMean) return SlideStatistic<kMean, kHasGaps>(sums, end, rows, out);
  if (sums.statistic == kVariance) return SlideStatistic<kVariance, kHasGaps>(sums, end, rows, out);
  return SlideStatistic<kDeviation, kHasGaps>(sums, end, rows, out);
}

template <typename Key>
void ReplaceSortedAs(std::byte* lines, int64_t depth, const std::byte* leaving,
                     const std::byte* entering) {
  const hn::ScalableTag<Key> d;
  constexpr int64_t kLength = kVectorBytes / sizeof(Key);
  for (int64_t column = 0; column < kLength; column += hn::MaxLanes(d)) {
    Key* keys = reinterpret_cast<Key*>(lines) + column;
    const auto old_key = hn::LoadU(d, reinterpret_cast<const Key*>(leaving) + column);
    const auto new_key = hn::LoadU(d, reinterpret_cast<const Key*>(entering) + column);
    auto here = hn::LoadU(d, keys);
    auto at_least = new_key;
    HWY_UNROLL(4)
    for (int64_t rank = 0; rank < depth; ++rank, keys += kLength) {
      const auto next = hn::LoadU(d, keys + kLength);
      const auto kept = hn::IfThenElse(hn::Lt(here, old_key), here, next);
      hn::StoreU(hn::Min(at_least, kept), d, keys);
      at_least = hn::Max(kept, new_key);
      here = next;
    }
  }
}

}  // namespace

Magnitudes MagnitudesKernel(const Tile& tile, bool is_wide) {
  return is_wide ? MagnitudesAs<double>(tile) : MagnitudesAs<float>(tile);
}

bool SlideKernel(const SlidingSums& sums, int64_t end, int64_t rows, std::byte* out) {
  return sums.has_gaps ? SlideWith<true>(sums, end, rows, out)
                       : SlideWith<false>(sums, end, rows, out);
}

void ReplaceSortedKernel(int64_t key_size, std::byte* sorted, int64_t depth,
                         const std::byte* leaving, const std::byte* entering) {
  key_size == 4 ? ReplaceSortedAs<int32_t>(sorted, depth, leaving, entering)
                : ReplaceSortedAs<int64_t>(sorted, depth, leaving, entering);
}

}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(MagnitudesKernel);
HWY_EXPORT(SlideKernel);
HWY_EXPORT(ReplaceSortedKernel);

Magnitudes MagnitudesOf(const Tile& tile, bool is_wide) {
  return HWY_DYNAMIC_DISPATCH(MagnitudesKernel)(tile, is_wide);
}

bool Slide(const SlidingSums& sums, int64_t end, int64_t rows, std::byte* out) {
  return HWY_DYNAMIC_DISPATCH(SlideKernel)(sums, end, rows, out);
}

void ReplaceSorted(int64_t key_size, std::byte* sorted, int64_t depth, const std::byte* leaving,
                   const std::byte* entering) {
  HWY_DYNAMIC_DISPATCH(ReplaceSortedKernel)(key_size, sorted, depth, leaving, entering);
}

}  // namespace tenfold::simd
#endif
