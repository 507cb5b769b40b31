#include "tenfold/core/simd/convert.h"

#include "tenfold/core/simd/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/convert.cc"
#include "hwy/foreach_target.h"
#include "tenfold/core/simd/loops-inl.h"
#include "tenfold/core/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace {

template <typename Half, typename To>
Tile ConvertHalves(const Tile tile, Buffer& buffer) {
  const hn::ScalableTag<To> d;
  const hn::Rebind<float, decltype(d)> d_float;
  const hn::Rebind<uint16_t, decltype(d)> d_bits;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kStretch = 64;
  const StagedTile out(tile, sizeof(To), buffer);
  const int64_t last_column = std::max<int64_t>(tile.length - kLanes, 0);
  Lookahead& lookahead = Lookahead::OfThisThread();
  const Prefetcher start = lookahead.StartPass(tile, sizeof(Half));
  Prefetcher prefetcher = start;
  for (int64_t line = 0; line < tile.lines; ++line) {
    const auto* halves = reinterpret_cast<const uint16_t*>(tile.data + line * tile.pitch);
    To* converted = out.Line<To>(line);
    const auto convert = [&](int64_t column) HWY_ATTR {
      const auto bits = hn::LoadU(d_bits, halves + column);
      const auto floats =
          std::is_same_v<Half, Float16> ? FromFloat16(d_float, bits) : FromBfloat16(d_float, bits);
      hn::StoreU(Widen(d, floats), d, converted + column);
    };
    int64_t column = 0;
    for (; column + kStretch <= tile.length; column += kStretch) {
      prefetcher.Advance<kStretch * sizeof(Half)>();
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kStretch; i += kLanes) convert(column + i);
    }
    for (; column < tile.length; column += kLanes) convert(std::min(column, last_column));
  }
  lookahead.EndPass(Prefetcher(prefetcher));
  return out.tile;
}

Tile HalvesKernel(const Tile& tile, DType from, DType to, Buffer& buffer) {
  if (from == DType::kFloat16) {
    return to == DType::kFloat32 ? ConvertHalves<Float16, float>(tile, buffer)
                                 : ConvertHalves<Float16, double>(tile, buffer);
  }
  return to == DType::kFloat32 ? ConvertHalves<Bfloat16, float>(tile, buffer)
                               : ConvertHalves<Bfloat16, double>(tile, buffer);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {

HWY_EXPORT(HalvesKernel);

Tile Convert(const Tile& tile, DType from, DType to, Buffer& buffer) {
  if (from == to) return tile;
  const bool is_narrow = IsInteger(from) && from != DType::kBool && SizeOf(from) < 4;
  if (is_narrow && (to == DType::kInt32 || to == DType::kFloat32 || to == DType::kFloat64)) {
    const StagedTile out(tile, SizeOf(to), buffer);
    Cast(tile, from, to, out);
    return out.tile;
  }
  return VisitDType(from, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, bool>) {
      if (to == DType::kInt32) {
        return MapTile<T, int32_t>(tile, buffer, [](T x, int64_t) { return int32_t{x}; });
      }
      if (to == DType::kFloat32) {
        return MapTile<T, float>(tile, buffer, [](T x, int64_t) { return static_cast<float>(x); });
      }
    }
    if constexpr (std::is_arithmetic_v<T>) {
      return MapTile<T, double>(tile, buffer, [](T x, int64_t) { return static_cast<double>(x); });
    } else {
      return HWY_DYNAMIC_DISPATCH(HalvesKernel)(tile, from, to, buffer);
    }
  });
}

}  // namespace tenfold::simd
#endif
