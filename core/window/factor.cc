#include "tenfold/core/window/factor.h"

#include <cmath>

namespace tenfold::window {
namespace {

// Element i of a line is the T at i * kStep + part, of which only the bits of `kept` count.
template <typename T, int kStep = 1>
TENFOLD_VECTORIZED void LoadAs(const Panel& panel, const simd::Tile tile, Range lines, int part,
                               uint64_t kept, double* __restrict out) {
  const int64_t lanes = panel.lanes;
  for (int64_t line = lines.first; line < lines.first + lines.count; ++line, out += lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      T element = tile.Cell<T>(line, lane * kStep + part);
      if constexpr (std::is_integral_v<T>) element &= static_cast<T>(kept);
      out[lane] = static_cast<double>(element);
    }
    const uint8_t* mask = panel.MaskLine(line);
    if (mask == nullptr) continue;
    for (int64_t lane = 0; lane < lanes; ++lane) out[lane] = mask[lane] != 0 ? 0 : out[lane];
  }
}

auto LoaderOf(DType dtype) -> void (*)(const Panel&, simd::Tile, Range, int, uint64_t, double*) {
  if (dtype == DType::kInt32) return LoadAs<int32_t>;
  if (dtype == DType::kInt64) return LoadAs<int64_t>;
  if (dtype == DType::kUint64) return LoadAs<uint64_t>;
  if (dtype == DType::kFloat32) return LoadAs<float>;
  if (dtype == DType::kFloat64) return LoadAs<double>;
  if (dtype == DType::kComplex64) return LoadAs<float, 2>;
  return LoadAs<double, 2>;
}

// True if it has left any out.
TENFOLD_VECTORIZED bool KeepFinite(const double* __restrict values, int64_t count,
                                   double* __restrict finite) {
  int64_t others = 0;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_finite = std::abs(values[i]) < HUGE_VAL;
    finite[i] = is_finite ? values[i] : 0;
    others += is_finite ? 0 : 1;
  }
  return others > 0;
}

}  // namespace

BitSpan BitSpan::Of(const simd::Magnitudes& magnitudes, DType dtype) {
  if (magnitudes.greatest == 0) return {};
  const int top = std::ilogb(magnitudes.greatest) + 1;
  if (IsInteger(dtype)) return {top, 0};
  const int least = std::ilogb(magnitudes.least);
  return {top, RealPartOf(dtype) == DType::kFloat32 ? std::max(least - 23, -149)
                                                    : std::max(least - 52, -1074)};
}

Factor::Factor(const Panel& panel, const simd::Tile& tile, DType dtype, int part)
    : panel_(panel),
      tile_(tile),
      dtype_(dtype),
      part_(part),
      capacity_(simd::RoundUp(std::min(panel.band_rows(), panel.lines) * panel.lanes,
                              simd::kSlidingLanes)),
      room_(3 * capacity_) {
  simd::Magnitudes all = {.least = HUGE_VAL};
  for (int64_t first = 0; first < panel.lines; first += panel.band_rows()) {
    Load(panel.Inside({first, panel.band_rows()}));
    // What a short band leaves in place is from the band before it.
    const simd::Magnitudes band =
        simd::MagnitudesOf({reinterpret_cast<const std::byte*>(piece(0)), 0, 1, capacity_}, true);
    all.greatest = std::max(all.greatest, band.greatest);
    if (band.least > 0) all.least = std::min(all.least, band.least);
  }
  span_ = BitSpan::Of(all, dtype);
  if (IsInteger(dtype) && span_.top > 53) pieces_ = 2;
}

int Factor::digits() const {
  if (pieces_ == 2) return 32;
  return std::min(span_.top - span_.low, RealPartOf(dtype_) == DType::kFloat32 ? 24 : 53);
}

void Factor::Load(Range lines) {
  constexpr uint64_t kAllBits = ~uint64_t{0};
  const auto load = [&](uint64_t kept, int64_t place) {
    LoaderOf(dtype_)(panel_, tile_, lines, part_, kept, &room_[place * capacity_]);
  };
  load(kAllBits, 0);
  if (pieces_ == 1) {
    has_specials_ |= KeepFinite(rounded(), lines.count * panel_.lanes, &room_[capacity_]);
    return;
  }
  load(kAllBits << 32, 1);
  load(kAllBits >> 32, 2);
}

}  // namespace tenfold::window
