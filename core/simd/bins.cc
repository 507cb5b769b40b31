#include "tenfold/core/simd/bins.h"

#include <cmath>
#include <limits>
#include <optional>

#include "tenfold/core/simd/convert.h"
#include "tenfold/core/simd/pieces.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd/bins.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenfold::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

// The line never falls, so an element that it puts clear of its nearest threshold is on that side
// of it. Only the others are compared.
template <typename T>
void PlaceOnLine(const Tile tile, const Binner::Line& line, const T* thresholds, int64_t bins,
                 const StagedTile out) {
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> d_int;
  const hn::RebindToUnsigned<decltype(d)> d_unsigned;
  const hn::Rebind<uint32_t, decltype(d)> d_cell;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto low = hn::Set(d, static_cast<T>(line.low));
  const auto scale = hn::Set(d, static_cast<T>(line.scale));
  const auto margin = hn::Set(d, static_cast<T>(line.margin));
  const auto before = hn::Set(d, T{-0.375});
  const auto after = hn::Set(d, static_cast<T>(bins) + T{0.375});
  const auto rounder = hn::Set(d, T{1.5} / std::numeric_limits<T>::epsilon());
  const int64_t last_column = std::max<int64_t>(tile.length - kLanes, 0);
  const int64_t ahead = BytesAhead(tile);
  for (int64_t row = 0; row < tile.lines; ++row) {
    const auto* values = reinterpret_cast<const T*>(tile.data + row * tile.pitch);
    auto* cells = out.Line<uint32_t>(row);
    for (int64_t slot = 0; slot < tile.length; slot += kLanes) {
      const int64_t column = std::min(slot, last_column);
      PrefetchAt(values + column, ahead);
      const auto x = hn::LoadU(d, values + column);
      auto position = hn::Mul(hn::Sub(x, low), scale);
      position = hn::Min(hn::IfThenElse(hn::Gt(position, before), position, before), after);
      const auto rounded = hn::Add(position, rounder);
      const auto nearest = hn::Sub(hn::BitCast(d_int, rounded), hn::BitCast(d_int, rounder));
      const auto offset = hn::Sub(position, hn::Sub(rounded, rounder));
      auto is_past = hn::Gt(offset, hn::Zero(d));
      if (!hn::AllTrue(d, hn::Gt(hn::Abs(offset), margin))) [[unlikely]] {
        is_past = hn::Ge(x, hn::GatherIndex(d, thresholds, nearest));
      }
      const auto cell = hn::BitCast(
          d_unsigned, hn::Sub(nearest, hn::BitCast(d_int, hn::VecFromMask(d, is_past))));
      if constexpr (sizeof(T) == 4) {
        hn::StoreU(cell, d_cell, cells + column);
      } else {
        hn::StoreU(hn::TruncateTo(d_cell, cell), d_cell, cells + column);
      }
    }
  }
}

void BinsKernel(const Tile& tile, size_t size, const Binner::Line& line, const void* thresholds,
                int64_t bins, const StagedTile& out) {
  if (size == 4) return PlaceOnLine(tile, line, static_cast<const float*>(thresholds), bins, out);
  PlaceOnLine(tile, line, static_cast<const double*>(thresholds), bins, out);
}

}  // namespace
}  // namespace tenfold::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::simd {
namespace {

HWY_EXPORT(BinsKernel);

constexpr double kWidestMargin = 0.25;

// The least T above `edge`, or equal to it unless `strictly`.
template <typename T>
std::optional<T> LeastFrom(double edge, bool strictly) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_floating_point_v<T>) {
    const T near = static_cast<T>(edge);
    if (strictly ? near > edge : near >= edge) return near;
    if (near == Limits::infinity()) return std::nullopt;
    return std::nextafter(near, Limits::infinity());
  } else {
    const double whole = strictly ? std::floor(edge) : std::ceil(edge);
    if (whole < static_cast<double>(Limits::min())) return Limits::min();
    if (whole >= std::ldexp(1.0, Limits::digits)) return std::nullopt;
    return static_cast<T>(whole) + (strictly ? 1 : 0);
  }
}

// Binary searches, a step of many at a time so that none waits for its own loads.
template <typename T>
void Search(const Tile tile, const std::vector<T>& thresholds, const StagedTile out) {
  for (int64_t line = 0; line < tile.lines; ++line) {
    auto* __restrict cells = out.Line<int32_t>(line);
    std::fill_n(cells, tile.length, 0);
    for (auto rest = static_cast<int32_t>(thresholds.size()); rest > 0; rest /= 2) {
      const int32_t step = rest - rest / 2;
      const T* probes = thresholds.data() + step - 1;
      for (int64_t column = 0; column < tile.length; ++column) {
        cells[column] += step & -int32_t{probes[cells[column]] <= tile.Cell<T>(line, column)};
      }
    }
  }
}

}  // namespace

Binner::Binner(DType dtype, std::span<const double> edges) : dtype_(dtype) {
  // A long integer that rounds on its way to a double stays on its side of all lesser edges.
  const bool has_long_edges = std::max(-edges.front(), edges.back()) >= 0x1p53;
  if (IsFloat(dtype) && SizeOf(dtype) <= 4) {
    SetThresholds<float>(edges);
  } else if (dtype == DType::kInt64 && has_long_edges) {
    SetThresholds<int64_t>(edges);
  } else if (dtype == DType::kUint64 && has_long_edges) {
    SetThresholds<uint64_t>(edges);
  } else {
    SetThresholds<double>(edges);
  }
}

template <typename T>
void Binner::SetThresholds(std::span<const double> edges) {
  compared_as_ = DTypeOf<T>();
  auto& thresholds = thresholds_.emplace<std::vector<T>>();
  thresholds.reserve(edges.size());
  for (const double& edge : edges) {
    if (const auto least = LeastFrom<T>(edge, &edge == &edges.back())) thresholds.push_back(*least);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (thresholds.size() < edges.size()) return;
    const T low = thresholds.front();
    const T scale = static_cast<T>(edges.size() - 1) / (thresholds.back() - low);
    T margin = 0;
    for (size_t i = 0; i < thresholds.size(); ++i) {
      const T error = std::abs((thresholds[i] - low) * scale - static_cast<T>(i));
      if (!(error < kWidestMargin)) return;
      margin = std::max(margin, error);
    }
    line_ = {low, scale, margin};
  }
}

Tile Binner::Cells(const Tile& tile, Buffer& scratch, Buffer& buffer) const {
  const Tile values = Convert(tile, dtype_, compared_as_, scratch);
  const StagedTile out(tile, sizeof(int32_t), buffer);
  std::visit(
      [&](const auto& thresholds) {
        if (line_.margin >= kWidestMargin) return Search(values, thresholds, out);
        HWY_DYNAMIC_DISPATCH(BinsKernel)(values, sizeof(thresholds[0]), line_, thresholds.data(),
                                         std::ssize(thresholds) - 1, out);
      },
      thresholds_);
  return out.tile;
}

}  // namespace tenfold::simd
#endif
