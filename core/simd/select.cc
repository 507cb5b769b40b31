#include "tenfold/core/simd/select.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <random>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/select.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

template <typename Key>
struct Kernels {
  using D = hn::ScalableTag<Key>;
  using DUnsigned = hn::RebindToUnsigned<D>;
  using V = hn::Vec<D>;
  using Mask = hn::Mask<D>;
  using Limits = std::numeric_limits<Key>;
  static constexpr D d{};
  static constexpr DUnsigned d_unsigned{};
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  // Stores a whole vector, so `out` may trail a loop's reads but not lead them.
  static HWY_INLINE int64_t Append(V keys, Mask chosen, Key* out) {
    hn::StoreU(hn::Compress(keys, chosen), d, out);
    return static_cast<int64_t>(hn::CountTrue(d, chosen));
  }
  static HWY_INLINE V Tally(V counts, Mask where) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return hn::IfThenElse(where, hn::Add(counts, hn::Set(d, 1)), counts);
#else
    return hn::Sub(counts, hn::VecFromMask(d, where));
#endif
  }

  static Sifted Sift(std::span<const Key> keys, Key low, Key high, Key* kept) {
    const V lows = hn::Set(d, low);
    const auto span = hn::BitCast(d_unsigned, hn::Sub(hn::Set(d, high), lows));
    const int64_t size = std::ssize(keys);
    Sifted sifted = {0, 0};
    int64_t i = 0;
    if (size >= kLanes) {
      V below = hn::Zero(d);
      HWY_UNROLL(4)
      for (; i + kLanes <= size; i += kLanes) {
        const V key = hn::LoadU(d, &keys[i]);
        const auto is_outside = hn::Gt(hn::BitCast(d_unsigned, hn::Sub(key, lows)), span);
        below = Tally(below, hn::Lt(key, lows));
        sifted.kept += Append(key, hn::Not(hn::RebindMask(d, is_outside)), kept + sifted.kept);
      }
      sifted.below = hn::GetLane(hn::SumOfLanes(d, below));
    }
    for (; i < size; ++i) {
      const Key key = keys[i];
      kept[sifted.kept] = key;
      sifted.below += key < low;
      sifted.kept += (key >= low) & (key <= high);
    }
    return sifted;
  }

  // Moves the lesser keys to `lesser`, and the greater ones to the front. Returns how many of each.
  static std::pair<int64_t, int64_t> Partition(Key* keys, int64_t size, Key pivot, Key* lesser) {
    const V pivots = hn::Set(d, pivot);
    int64_t less = 0;
    int64_t more = 0;
    int64_t i = 0;
    for (; i + kLanes <= size; i += kLanes) {
      const V key = hn::LoadU(d, keys + i);
      less += Append(key, hn::Lt(key, pivots), lesser + less);
      more += Append(key, hn::Gt(key, pivots), keys + more);
    }
    for (; i < size; ++i) {
      const Key key = keys[i];
      lesser[less] = keys[more] = key;
      less += key < pivot;
      more += key > pivot;
    }
    return {less, more};
  }

  static HWY_INLINE Key PivotOf(const Key* keys, int64_t size, Dice& dice) {
    const Key a = keys[dice.Below(size)];
    const Key b = keys[dice.Below(size)];
    return std::max(std::min(a, b), std::min(std::max(a, b), keys[dice.Below(size)]));
  }

  // Counts the keys below each of a few, with no branch that depends on them.
  template <int64_t kVectors>
  static void SelectByCounting(const Key* keys, int64_t size, int64_t skipped,
                               std::span<const int64_t> ranks, int64_t* found) {
    // Vectors step back to stay among the keys. A key that is in two lanes does no harm.
    std::array<V, kVectors> held;
    std::array<V, kVectors> below;
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) {
      held[v] = hn::LoadU(d, keys + std::min(v * kLanes, size - kLanes));
      below[v] = hn::Zero(d);
    }
    for (int64_t i = 0; i < size; ++i) {
      HWY_UNROLL(4)
      for (int64_t v = 0; v < kVectors; ++v) {
        below[v] = Tally(below[v], hn::Gt(held[v], hn::Set(d, keys[i])));
      }
    }
    for (const int64_t rank : ranks) {
      V most = hn::Set(d, Limits::min());
      HWY_UNROLL(4)
      for (int64_t v = 0; v < kVectors; ++v) {
        const Mask is_past = hn::Gt(below[v], hn::Set(d, static_cast<Key>(rank - skipped)));
        most = hn::IfThenElse(is_past, most, hn::Max(most, held[v]));
      }
      *found++ = hn::GetLane(hn::MaxOfLanes(d, most));
    }
  }

  // Quickselect, which drops the keys that equal a pivot. `skipped` keys rank below these.
  static void Select(Key* keys, int64_t size, Key* scratch, int64_t skipped,
                     std::span<const int64_t> ranks, int64_t* found, Dice& dice) {
    while (!ranks.empty()) {
      if (size < kLanes) {
        std::array<Key, kLanes> padded;
        padded.fill(Limits::max());
        std::copy_n(keys, size, padded.begin());
        return SelectByCounting<1>(padded.data(), kLanes, skipped, ranks, found);
      }
      if (size <= 2 * kLanes) return SelectByCounting<2>(keys, size, skipped, ranks, found);
      if (size <= 4 * kLanes) return SelectByCounting<4>(keys, size, skipped, ranks, found);
      if (ranks.back() == skipped || ranks.front() == skipped + size - 1) {
        Key least = keys[0];
        Key most = keys[0];
        for (int64_t i = 0; i < size; ++i) {
          least = std::min(least, keys[i]);
          most = std::max(most, keys[i]);
        }
        std::fill_n(found, ranks.size(), ranks.back() == skipped ? least : most);
        return;
      }
      const Key pivot = PivotOf(keys, size, dice);
      const auto [less, more] = Partition(keys, size, pivot, scratch);
      size_t done = 0;
      while (done < ranks.size() && ranks[done] < skipped + less) ++done;
      if (done > 0) Select(scratch, less, keys + more, skipped, ranks.first(done), found, dice);
      skipped += size - more;
      while (done < ranks.size() && ranks[done] < skipped) found[done++] = pivot;
      size = more;
      ranks = ranks.subspan(done);
      found += done;
    }
  }

  static void AtRanks(std::span<Key> keys, Key* scratch, std::span<const int64_t> ranks,
                      int64_t* found) {
    Select(keys.data(), std::ssize(keys), scratch, 0, ranks, found, Dice::OfThisThread());
  }

  // A key's place is the number of keys below it, and equal keys take the places after that one.
  template <int64_t kVectors>
  static void SortByCounting(const Key* keys, int64_t size, Key* out) {
    std::array<Key, kVectors * kLanes> copy{};
    std::copy_n(keys, size, copy.begin());
    std::array<V, kVectors> held;
    std::array<V, kVectors> below;
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) {
      held[v] = hn::LoadU(d, &copy[v * kLanes]);
      below[v] = hn::Zero(d);
    }
    for (int64_t i = 0; i < size; ++i) {
      HWY_UNROLL(4)
      for (int64_t v = 0; v < kVectors; ++v) {
        below[v] = Tally(below[v], hn::Gt(held[v], hn::Set(d, copy[i])));
      }
    }
    std::array<Key, kVectors * kLanes> places;
    HWY_UNROLL(4)
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(below[v], d, &places[v * kLanes]);
    std::array<uint8_t, kVectors * kLanes> taken{};
    for (int64_t i = 0; i < size; ++i) out[places[i] + taken[places[i]]++] = copy[i];
  }

  // Quicksort, which sets aside the keys that equal a pivot. `out` is `keys` or `spare`.
  static void SortInto(Key* keys, Key* spare, Key* out, int64_t size, Dice& dice) {
    while (size > 4 * kLanes) {
      const Key pivot = PivotOf(keys, size, dice);
      const auto [less, more] = Partition(keys, size, pivot, spare);
      const int64_t done = size - more;
      std::memmove(keys + done, keys, more * sizeof(Key));
      std::fill(out + less, out + done, pivot);
      SortInto(spare, keys, out, less, dice);
      keys += done;
      spare += done;
      out += done;
      size = more;
    }
    if (size <= kLanes) return SortByCounting<1>(keys, size, out);
    if (size <= 2 * kLanes) return SortByCounting<2>(keys, size, out);
    SortByCounting<4>(keys, size, out);
  }

  static void Sort(std::span<Key> keys, Key* scratch) {
    SortInto(keys.data(), scratch, keys.data(), std::ssize(keys), Dice::OfThisThread());
  }

  // A vector's worth of columns.
  struct Lanes {
    const Key* keys;
    int64_t pitch;
    int64_t depth;

    [[nodiscard]] HWY_INLINE V Line(int64_t line) const {
      return hn::LoadU(d, keys + line * pitch);
    }

    [[nodiscard]] HWY_INLINE V CountUpTo(V bound) const {
      std::array<V, 4> above = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      int64_t line = 0;
      for (; line + 4 <= depth; line += 4) {
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i) above[i] = Tally(above[i], hn::Gt(Line(line + i), bound));
      }
      for (; line < depth; ++line) above[0] = Tally(above[0], hn::Gt(Line(line), bound));
      return hn::Sub(hn::Set(d, static_cast<Key>(depth)),
                     hn::Add(hn::Add(above[0], above[1]), hn::Add(above[2], above[3])));
    }

    // Moves each bound inward to the nearest key. Keys beyond it wrap to great distances.
    HWY_INLINE void Tighten(V& low, V& high) const {
      auto up = hn::Not(hn::Zero(d_unsigned));
      auto down = up;
      for (int64_t line = 0; line < depth; ++line) {
        up = hn::Min(up, hn::BitCast(d_unsigned, hn::Sub(Line(line), low)));
        down = hn::Min(down, hn::BitCast(d_unsigned, hn::Sub(high, Line(line))));
      }
      low = hn::Add(low, hn::BitCast(d, up));
      high = hn::Sub(high, hn::BitCast(d, down));
    }

    // Halves the range that holds the rank, until the rank is that of one of its ends.
    [[nodiscard]] HWY_INLINE V Bisect(V rank, V low, V high) const {
      constexpr int kRoundsPerTightening = 10;  // Without it, equal keys take a round for each bit.
      const V one = hn::Set(d, 1);
      V first = hn::Zero(d);
      V last = hn::Set(d, static_cast<Key>(depth - 1));
      const auto is_found = [&]() HWY_ATTR {
        return hn::AllTrue(
            d, hn::Or(hn::Eq(low, high), hn::Or(hn::Eq(first, rank), hn::Eq(last, rank))));
      };
      while (!is_found()) {
        for (int round = 0; round < kRoundsPerTightening && !is_found(); ++round) {
          const auto half = hn::ShiftRight<1>(hn::BitCast(d_unsigned, hn::Sub(high, low)));
          const V middle = hn::Add(low, hn::BitCast(d, half));
          const V count = CountUpTo(middle);
          const Mask is_lower = hn::Gt(count, rank);
          high = hn::IfThenElse(is_lower, middle, high);
          last = hn::IfThenElse(is_lower, hn::Sub(count, one), last);
          low = hn::IfThenElse(is_lower, low, hn::Add(middle, one));
          first = hn::IfThenElse(is_lower, first, count);
        }
        Tighten(low, high);
      }
      return hn::IfThenElse(hn::Eq(last, rank), high, low);
    }
  };

  static void InColumns(const Tile& keys, const RankedColumns<Key>& columns) {
    const int64_t last_column = std::max<int64_t>(keys.length - kLanes, 0);
    const Mask is_inside = hn::FirstN(d, std::min(keys.length, kLanes));
    const V one = hn::Set(d, 1);
    for (int64_t slot = 0; slot < keys.length; slot += kLanes) {
      const int64_t column = std::min(slot, last_column);
      const Lanes lanes = {reinterpret_cast<const Key*>(keys.data) + column,
                           keys.pitch / int64_t{sizeof(Key)}, keys.lines};
      const V rank = hn::IfThenElseZero(is_inside, hn::LoadU(d, columns.ranks + column));
      V low = hn::Set(d, Limits::min());
      V high = hn::Set(d, Limits::max());
      lanes.Tighten(low, high);
      const V found = lanes.Bisect(rank, low, high);
      hn::StoreU(found, d, columns.found + column);
      hn::StoreU(high, d, columns.greatest + column);
      if (columns.next == nullptr) continue;
      low = hn::Add(found, one);
      lanes.Tighten(low, high);
      const Mask repeats = hn::Gt(lanes.CountUpTo(found), hn::Add(rank, one));
      hn::StoreU(hn::IfThenElse(repeats, found, low), d, columns.next + column);
    }
  }

  static void Maxima(std::span<const Key> keys, std::span<Key> maxima) {
    const size_t period = maxima.size();
    const size_t end = keys.size() - keys.size() % period;
    for (size_t slot = 0; slot < period; slot += kLanes) {
      V even = hn::LoadU(d, &keys[slot]);
      V odd = hn::LoadU(d, &keys[end - period + slot]);
      for (size_t i = slot; i + period < end; i += 2 * period) {
        even = hn::Max(even, hn::LoadU(d, &keys[i]));
        odd = hn::Max(odd, hn::LoadU(d, &keys[i + period]));
      }
      hn::StoreU(hn::Max(even, odd), d, &maxima[slot]);
    }
  }

  static int64_t Above(std::span<const Key> keys, Key bound, int64_t ties, int32_t* positions) {
    const int64_t size = std::ssize(keys);
    const V bounds = hn::Set(d, bound);
    int64_t count = 0;
    const auto take = [&](int64_t i) {
      positions[count] = static_cast<int32_t>(i);
      const bool is_tie = (keys[i] == bound) & (ties > 0);
      ties -= is_tie;
      count += (keys[i] > bound) | is_tie;
    };
    int64_t i = 0;
    for (; i + 64 <= size; i += 64) {
      V most = hn::LoadU(d, &keys[i]);
      HWY_UNROLL(8)
      for (int64_t lane = kLanes; lane < 64; lane += kLanes) {
        most = hn::Max(most, hn::LoadU(d, &keys[i + lane]));
      }
      if (hn::AllTrue(d, hn::Lt(most, bounds))) continue;
      uint64_t chosen = 0;
      HWY_UNROLL(8)
      for (int64_t lane = 0; lane < 64; lane += kLanes) {
        const V key = hn::LoadU(d, &keys[i + lane]);
        std::array<uint8_t, 8> bits = {};
        hn::StoreMaskBits(d, ties > 0 ? hn::Not(hn::Lt(key, bounds)) : hn::Gt(key, bounds),
                          bits.data());
        chosen |= (bits[0] | (kLanes > 8 ? uint64_t{bits[1]} << 8 : 0)) << lane;
      }
      for (; chosen != 0; chosen &= chosen - 1) take(i + std::countr_zero(chosen));
    }
    for (; i < size; ++i) take(i);
    return count;
  }

  static constexpr SelectKernels<Key> kTable = {Sift, AtRanks, InColumns, Maxima, Above, Sort};
};

const void* SelectTable(size_t key_size) {
  if (key_size == 4) return &Kernels<int32_t>::kTable;
  return &Kernels<int64_t>::kTable;
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(SelectTable);

template <typename Key>
const SelectKernels<Key>& SelectKernels<Key>::Get() {
  return *static_cast<const SelectKernels*>(HWY_DYNAMIC_DISPATCH(SelectTable)(sizeof(Key)));
}

template struct SelectKernels<int32_t>;
template struct SelectKernels<int64_t>;

Dice& Dice::OfThisThread() {
  thread_local Dice dice(std::random_device{}());
  return dice;
}

}  // namespace tenfold::simd
#endif
