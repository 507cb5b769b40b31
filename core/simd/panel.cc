#include "tenfold/core/simd/panel.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/panel.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<double>;
using DBits = hn::RebindToUnsigned<D>;
using V = hn::Vec<D>;
using Bits = hn::Vec<DBits>;
constexpr int64_t kLanes = hn::MaxLanes(D());

// A vector is quicker to load from here than to make of a shifted integer.
constexpr auto kSingleBits = [] {
  std::array<uint64_t, 64> bits{};
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = uint64_t{1} << i;
  return bits;
}();

// Where the vector for the lanes from `lane` on starts, if it must not run past a tile's last.
HWY_INLINE int64_t StartWithin(int64_t lanes, int64_t lane) {
  return std::min(lane, std::max<int64_t>(lanes - kLanes, 0));
}

template <typename T>
HWY_INLINE auto LoadLanes(const Tile& tile, int64_t line, int64_t lane) {
  return hn::LoadU(hn::Rebind<T, D>(),
                   reinterpret_cast<const T*>(tile.data + line * tile.pitch) + lane);
}

template <class Mask>
HWY_INLINE Bits SetWhere(Mask mask, Bits word, Bits bit) {
  return hn::Or(word, hn::IfThenElseZero(hn::RebindMask(DBits(), mask), bit));
}

template <typename T>
HWY_INLINE auto IsFound(const Tile& tile, int64_t line, int64_t lane) {
  if constexpr (sizeof(T) == 1) {
    const auto words = hn::PromoteTo(hn::Rebind<uint32_t, D>(), LoadLanes<T>(tile, line, lane));
    return hn::Not(hn::Eq(hn::PromoteTo(DBits(), words), hn::Zero(DBits())));
  } else {
    return hn::IsNaN(Widen(D(), LoadLanes<T>(tile, line, lane)));
  }
}

template <typename T>
void Find(const Tile tile, LanePositions& found) {
  for (int64_t next = 0; next < tile.length; next += kLanes) {
    const int64_t lane = StartWithin(tile.length, next);
    for (int64_t word = 0; word < int64_t{kPositionWords}; ++word) {
      Bits bits = hn::Zero(DBits());
      for (int64_t i = 0; i < std::min<int64_t>(64, tile.lines - 64 * word); ++i) {
        bits =
            SetWhere(IsFound<T>(tile, 64 * word + i, lane), bits, hn::Set(DBits(), kSingleBits[i]));
      }
      hn::StoreU(bits, DBits(), &found.words[word][lane]);
    }
  }
}

// Of a number that is not negative; for 0 and subnormals it is -1023.
HWY_INLINE int ExponentOf(double x) {
  return static_cast<int>(std::bit_cast<uint64_t>(x) >> 52) - 1023;
}

// `units` has for each lane a number whose leading bit is no higher than any bit of its elements.
HWY_NOINLINE void Summarize(const double* units, Panel& panel) {
  panel.used = panel.nonzero.Union(panel.lanes);
  panel.nonzero_count = 0;
  panel.is_finite = true;
  panel.low = panel.high = panel.bits = 0;
  for (int64_t lane = 0; lane < panel.lanes; ++lane) {
    if (panel.norm[lane] == 0) continue;
    const int low = ExponentOf(units[lane]);
    const int high = ExponentOf(panel.greatest[lane]) + 1;
    panel.nonzero_count += panel.nonzero[lane].count();
    panel.is_finite &= std::isfinite(panel.norm[lane]);
    panel.low = std::min(panel.low, low);
    panel.high = std::max(panel.high, high);
    panel.bits = std::max(panel.bits, high - low);
  }
}

// Writes and measures a panel of `element(line, lane)` at the `kept` positions. If its source
// `is_padded`, no element is asked for twice, so that may be the panel itself.
template <typename Element>
HWY_INLINE void Write(const LanePositions& kept, bool is_padded, Panel& out,
                      const Element element) {
  const D d;
  const DBits d_bits;
  const Positions lines = kept.Union(out.lanes);
  const int64_t padded = RoundUp(out.lanes, kLanePadding);
  const int64_t lanes = is_padded ? padded : out.lanes;
  const int64_t pitch = out.pitch;
  for (int64_t lane = lanes; lane < padded; ++lane) {
    for (int64_t line = 0; line < kPanelDepth; ++line) out.values[line * pitch + lane] = 0;
    for (auto& words : out.nonzero.words) words[lane] = 0;
    out.greatest[lane] = out.norm[lane] = 0;
  }
  std::array<double, kMostPanelLanes> units;
  for (int64_t next = 0; next < lanes; next += kLanes) {
    const int64_t lane = StartWithin(lanes, next);
    double* const values = out.values + lane;
    V greatest = hn::Zero(d);
    V norm = hn::Zero(d);
    V unit = hn::Set(d, HUGE_VAL);
    for (size_t word = 0; word < kPositionWords; ++word) {
      const Bits keep = hn::LoadU(d_bits, &kept.words[word][lane]);
      Bits nonzero = hn::Zero(d_bits);
      for (uint64_t rest = lines.words[word]; rest != 0; rest &= rest - 1) {
        const size_t index = hwy::Num0BitsBelowLS1Bit_Nonzero64(rest);
        const auto line = static_cast<int64_t>(64 * word + index);
        const Bits bit = hn::Set(d_bits, kSingleBits[index]);
        const V value =
            hn::IfThenElseZero(hn::RebindMask(d, hn::TestBit(keep, bit)), element(line, lane));
        hn::StoreU(value, d, values + line * pitch);
        const V magnitude = hn::Abs(value);
        // The last bit that is set; or of a power of two, at least half of it.
        const Bits bits = hn::BitCast(d_bits, magnitude);
        const V last = magnitude - hn::BitCast(d, hn::And(bits, bits - hn::Set(d_bits, 1)));
        const auto is_nonzero = hn::Gt(magnitude, hn::Zero(d));
        unit = hn::IfThenElse(is_nonzero, hn::Min(unit, last), unit);
        greatest = hn::Max(greatest, magnitude);
        norm = norm + magnitude;
        nonzero = SetWhere(is_nonzero, nonzero, bit);
      }
      hn::StoreU(nonzero, d_bits, &out.nonzero.words[word][lane]);
    }
    hn::StoreU(greatest, d, &out.greatest[lane]);
    hn::StoreU(norm, d, &out.norm[lane]);
    hn::StoreU(unit, d, &units[lane]);
  }
  Summarize(units.data(), out);
}

template <typename T>
void Load(const Tile tile, const LanePositions& kept, Panel& out) {
  Write(kept, false, out, [tile](int64_t line, int64_t lane) HWY_ATTR {
    return Widen(D(), LoadLanes<T>(tile, line, lane));
  });
}

struct Lines {
  explicit Lines(const Panel& panel) : values(panel.values), pitch(panel.pitch) {}
  HWY_INLINE V operator()(int64_t line, int64_t lane) const {
    return hn::LoadU(D(), values + line * pitch + lane);
  }

  const double* values;
  int64_t pitch;
};

void FindInLanesKernel(const Tile& tile, int64_t element_size, LanePositions& found) {
  if (element_size == 1) return Find<uint8_t>(tile, found);
  element_size == 4 ? Find<float>(tile, found) : Find<double>(tile, found);
}

void LoadPanelKernel(const Tile& tile, int64_t element_size, const LanePositions& kept,
                     Panel& out) {
  element_size == 4 ? Load<float>(tile, kept, out) : Load<double>(tile, kept, out);
}

void MarkPanelKernel(const LanePositions& marked, const Positions& negative, Panel& out) {
  Write(marked, true, out, [negative](int64_t line, int64_t) HWY_ATTR {
    return hn::Set(D(), (negative.words[line / 64] & kSingleBits[line % 64]) != 0 ? -1 : 1);
  });
}

void MultiplyPanelsKernel(const Panel& a, const Panel& b, Panel& products, Panel* errors) {
  LanePositions both;
  both.Assign(a.lanes, [&](int64_t lane) { return a.nonzero[lane] & b.nonzero[lane]; });
  const Lines left(a);
  const Lines right(b);
  Write(both, true, products,
        [=](int64_t line, int64_t lane) HWY_ATTR { return left(line, lane) * right(line, lane); });
  if (errors == nullptr) return;
  Write(both, true, *errors, [=](int64_t line, int64_t lane) HWY_ATTR {
    const V x = left(line, lane);
    const V y = right(line, lane);
    return ProductError(D(), x, y, x * y);
  });
}

void SplitPanelKernel(const Panel& whole, int bits, Panel& head, Panel& rest) {
  std::array<double, kMostPanelLanes> grids;
  std::array<double, kMostPanelLanes> scales;
  for (int64_t lane = 0; lane < RoundUp(whole.lanes, kLanePadding); ++lane) {
    const double greatest = whole.greatest[lane];
    grids[lane] = greatest > 0 ? std::ldexp(1.0, ExponentOf(greatest) + 1 - bits) : 1;
    scales[lane] = 1 / grids[lane];
  }
  const Lines elements(whole);
  const Lines heads(head);
  Write(whole.nonzero, true, head, [&, elements](int64_t line, int64_t lane) HWY_ATTR {
    return hn::Trunc(elements(line, lane) * hn::LoadU(D(), &scales[lane])) *
           hn::LoadU(D(), &grids[lane]);
  });
  head.bits = std::min(head.bits, bits);
  Write(whole.nonzero, true, rest, [=](int64_t line, int64_t lane) HWY_ATTR {
    return elements(line, lane) - heads(line, lane);
  });
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(FindInLanesKernel);
HWY_EXPORT(LoadPanelKernel);
HWY_EXPORT(MarkPanelKernel);
HWY_EXPORT(MultiplyPanelsKernel);
HWY_EXPORT(SplitPanelKernel);

void FindInLanes(const Tile& tile, int64_t element_size, LanePositions& found) {
  HWY_DYNAMIC_DISPATCH(FindInLanesKernel)(tile, element_size, found);
}

void LoadPanel(const Tile& tile, int64_t element_size, const LanePositions& kept, Panel& out) {
  HWY_DYNAMIC_DISPATCH(LoadPanelKernel)(tile, element_size, kept, out);
}

void MarkPanel(const LanePositions& marked, const Positions& negative, Panel& out) {
  HWY_DYNAMIC_DISPATCH(MarkPanelKernel)(marked, negative, out);
}

void MultiplyPanels(const Panel& a, const Panel& b, Panel& products, Panel* errors) {
  HWY_DYNAMIC_DISPATCH(MultiplyPanelsKernel)(a, b, products, errors);
}

void SplitPanel(const Panel& whole, int bits, Panel& head, Panel& rest) {
  HWY_DYNAMIC_DISPATCH(SplitPanelKernel)(whole, bits, head, rest);
}

}  // namespace tenfold::simd
#endif
