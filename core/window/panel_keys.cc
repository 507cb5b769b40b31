#include "tenfold/core/window/panel_keys.h"

#include <bit>

#include "tenfold/core/tensor/gather.h"

namespace tenfold::window {
namespace {

template <typename Key>
TENFOLD_VECTORIZED void ReplaceMissingKeys(const Panel& panel, Key absent, Key* __restrict keys,
                                           int64_t pitch) {
  const int64_t lanes = panel.lanes;
  for (int64_t line = 0; line < panel.lines; ++line, keys += pitch) {
    const uint8_t* __restrict mask = panel.MaskLine(line);
    for (int64_t lane = 0; lane < lanes; ++lane) keys[lane] = mask[lane] != 0 ? absent : keys[lane];
  }
}

template <typename Key, typename Float>
TENFOLD_VECTORIZED void FloatsOfKeys(const Key* __restrict keys, int64_t count, bool reversed,
                                     Float* __restrict floats) {
  using Limits = std::numeric_limits<Key>;
  constexpr auto kNanBits = std::bit_cast<Key>(std::numeric_limits<Float>::quiet_NaN());
  const Key flip = reversed ? Limits::min() : 0;
  for (int64_t i = 0; i < count; ++i) {
    const Key key = keys[i];
    floats[i] = std::bit_cast<Float>(
        key == Limits::max() ? kNanBits : key ^ (key < 0 ? Limits::max() : 0) ^ flip);
  }
}

template <typename Key, typename T>
TENFOLD_VECTORIZED void IntegersOfKeys(const Key* __restrict keys, int64_t count, Key flip,
                                       T* __restrict integers) {
  for (int64_t i = 0; i < count; ++i) integers[i] = static_cast<T>(keys[i] ^ flip);
}

}  // namespace

template <typename Key>
PanelKeys<Key>::PanelKeys(const Panel& panel, simd::KeyOrder order, Key absent) : order_(order) {
  simd::Buffer unused;
  const simd::KeyTile made = simd::ToKeys(panel.operands[0], order, unused, buffer_);
  keys_ = made.keys<Key>();
  pitch_ = made.tile.pitch / int64_t{sizeof(Key)};
  if (panel.mask.data != nullptr) ReplaceMissingKeys(panel, absent, keys_, pitch_);
}

template <typename Key>
void PanelKeys<Key>::PutElements(const Key* keys, int64_t count, ops::Writer& out) const {
  if (IsFloat(order_.dtype)) return FloatsOfKeys(keys, count, order_.reversed, out.values<Float>());
  const Key flip = (order_.reversed ? Key{-1} : 0) ^
                   (order_.dtype == DType::kUint64 ? std::numeric_limits<Key>::min() : 0);
  VisitSize(SizeOf(out.dtype()), [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) IntegersOfKeys(keys, count, flip, out.values<T>());
  });
}

template class PanelKeys<int32_t>;
template class PanelKeys<int64_t>;

}  // namespace tenfold::window
