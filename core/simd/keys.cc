#include "tenfold/core/simd/keys.h"

#include <array>
#include <bit>

#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/keys.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

// A float's key is its magnitude's bits, inverted or negated if it is negative.
template <typename Key, bool kIsFloat>
KeyTile MapToKeys(const Tile tile, const KeyOrder& order, Buffer& buffer) {
  using Limits = std::numeric_limits<Key>;
  const hn::ScalableTag<Key> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const bool is_unsigned_word = order.dtype == DType::kUint32 || order.dtype == DType::kUint64;
  const Key reversal = kIsFloat ? Limits::min() : Key{-1};
  const auto flip =
      hn::Set(d, (is_unsigned_word ? Limits::min() : 0) ^ (order.reversed ? reversal : 0));
  const auto tie = hn::Set(d, order.zeros_tie ? -1 : 0);
  const auto top = hn::Set(d, Limits::max());
  const auto infinity =
      hn::Set(d, std::bit_cast<Key>(std::numeric_limits<hwy::MakeFloat<Key>>::infinity()));
  const auto is_inside = hn::FirstN(d, std::min(tile.length, kLanes));

  const StagedTile out(tile, sizeof(Key), buffer);
  const int64_t last_column = std::max<int64_t>(tile.length - kLanes, 0);
  const int64_t ahead = BytesAhead(tile);
  auto greatest = hn::Set(d, Limits::min());
  for (int64_t line = 0; line < tile.lines; ++line) {
    const auto* bits = reinterpret_cast<const Key*>(tile.data + line * tile.pitch);
    Key* keys = out.Line<Key>(line);
    const auto map = [&](int64_t column) HWY_ATTR {
      PrefetchAt(bits + column, ahead);
      auto key = hn::Xor(hn::LoadU(d, bits + column), flip);
      if constexpr (kIsFloat) {
        const auto sign = hn::BroadcastSignBit(key);
        const auto magnitude = hn::And(key, top);
        key = hn::IfThenElse(hn::Gt(magnitude, infinity), top,
                             hn::Sub(hn::Xor(magnitude, sign), hn::And(sign, tie)));
      }
      hn::StoreU(key, d, keys + column);
      return key;
    };
    int64_t column = 0;
    for (; column + kLanes < last_column; column += 2 * kLanes) {
      const auto first = map(column);
      greatest = hn::Max(greatest, hn::Max(first, map(column + kLanes)));
    }
    if (column < last_column) greatest = hn::Max(greatest, map(column));
    greatest = hn::Max(greatest, map(last_column));
  }
  greatest = hn::IfThenElse(is_inside, greatest, hn::Set(d, Limits::min()));
  return {out.tile, out.data, hn::GetLane(hn::MaxOfLanes(d, greatest))};
}

KeyTile KeysKernel(const Tile& tile, const KeyOrder& order, Buffer& buffer) {
  if (order.key_size() == 4) {
    return IsFloat(order.dtype) ? MapToKeys<int32_t, true>(tile, order, buffer)
                                : MapToKeys<int32_t, false>(tile, order, buffer);
  }
  return IsFloat(order.dtype) ? MapToKeys<int64_t, true>(tile, order, buffer)
                              : MapToKeys<int64_t, false>(tile, order, buffer);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(KeysKernel);

KeyTile ToKeys(const Tile& tile, const KeyOrder& order, Buffer& scratch, Buffer& buffer) {
  const DType word = IsFloat(order.dtype) ? DType::kFloat32 : DType::kInt32;
  const Tile words = SizeOf(order.dtype) < 4 ? Convert(tile, order.dtype, word, scratch) : tile;
  return HWY_DYNAMIC_DISPATCH(KeysKernel)(words, order, buffer);
}

int64_t KeyOrder::KeyOf(uint64_t bits) const {
  const std::array<uint64_t, kVectorBytes / sizeof(bits)> line = {bits};
  Buffer scratch;
  Buffer buffer;
  const Tile tile = {reinterpret_cast<const std::byte*>(line.data()), kVectorBytes, 1, 1};
  return ToKeys(tile, *this, scratch, buffer).greatest;
}

Scalar KeyOrder::ValueOf(int64_t key) const {
  if (IsFloat(dtype)) {
    const int64_t bits = key >= 0 ? key : ~key + (zeros_tie ? 1 : 0);
    const double magnitude = key_size() == 4 ? std::bit_cast<float>(static_cast<int32_t>(bits))
                                             : std::bit_cast<double>(bits);
    const bool is_negative = (key < 0) != reversed && !(zeros_tie && key == 0);
    return is_negative ? -magnitude : magnitude;
  }
  if (reversed) key = ~key;
  if (dtype == DType::kUint64) return static_cast<uint64_t>(key) ^ uint64_t { 1 } << 63;
  return dtype == DType::kUint32 ? key + (int64_t{1} << 31) : key;
}

Tile Oriented(const Tile& tile, int64_t element_size, bool by_rows, Buffer& buffer) {
  if (tile.by_rows == by_rows) return tile;
  const StagedTile turned({.lines = tile.length, .length = tile.lines, .by_rows = by_rows},
                          element_size, buffer);
  Transpose(tile, element_size, turned.data, turned.tile.pitch);
  return turned.tile;
}

}  // namespace tenfold::simd
#endif
