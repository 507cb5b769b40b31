#include "tenfold/core/inspect/histogram.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tenfold/core/plan/order.h"

namespace tenfold::inspect {
namespace {

constexpr int64_t kDraws = 256;
constexpr size_t kLeastDraws = 5;

constexpr int64_t kCountingLanes = 64;
constexpr int32_t kMostBinsInLanes = 64;
static_assert(simd::kMaxRowDepth / kCountingLanes < 256);

// The cells on either side of the even bins belong to the first bin and to the last.
inline int32_t BinOfCell(int32_t cell, int32_t bins) { return std::clamp(cell - 1, 0, bins - 1); }

// With few bins, comparing a vector of bytes with each is quicker than an increment for each
// element. Precondition: `count` is a multiple of the lanes.
TENFOLD_VECTORIZED void CountInLanes(const int32_t* __restrict cells, int64_t count, int32_t bins,
                                     int64_t* __restrict counts) {
  alignas(kCountingLanes) std::array<uint8_t, simd::kMaxRowDepth> narrow;
  for (int64_t i = 0; i < count; ++i) narrow[i] = BinOfCell(cells[i], bins);
  for (int32_t bin = 0; bin < bins; ++bin) {
    const auto wanted = static_cast<uint8_t>(bin);
    std::array<uint8_t, kCountingLanes> lanes = {};
    for (int64_t first = 0; first < count; first += kCountingLanes) {
#pragma omp simd
      for (int64_t lane = 0; lane < kCountingLanes; ++lane) {
        lanes[lane] += narrow[first + lane] == wanted ? 1 : 0;
      }
    }
    uint16_t total = 0;
    for (const uint8_t lane : lanes) total += lane;
    counts[bin] += total;
  }
}

}  // namespace

Sample::Sample(DType dtype, Dims shape)
    : dtype_(dtype),
      shape_(std::move(shape)),
      draws_(std::min(kDraws, ElementCount(shape_)), std::numeric_limits<double>::quiet_NaN()),
      stride_(std::max<int64_t>(ElementCount(shape_) / kDraws, 1)) {}

// One from each of as many stretches, at a scrambled place, so that they do not line up in columns.
int64_t Sample::IndexOfDraw(int64_t draw) const {
  const int64_t spare = ElementCount(shape_) - stride_ * std::ssize(draws_);
  const uint64_t scrambled = (static_cast<uint64_t>(draw) * 0x9E3779B97F4A7C15) >> 20;
  return draw * stride_ + draw * spare / std::ssize(draws_) +
         static_cast<int64_t>(scrambled) % stride_;
}

void Sample::Take(const Piece& piece) {
  const int64_t first = piece.IndexOf(0, shape_);
  const int64_t last = piece.IndexOf(piece.count - 1, shape_);
  const bool is_one_run = last - first + 1 == piece.count;
  for (int64_t draw = std::max<int64_t>(first - kDraws, 0) / stride_; draw < std::ssize(draws_);
       ++draw) {
    const int64_t index = IndexOfDraw(draw);
    if (index > last) break;
    if (index < first) continue;
    const auto position = is_one_run ? index - first : piece.PositionOf(index, shape_);
    if (!position || piece.MissingIn(0, {*position, 1}) != nullptr) continue;
    draws_[draw] = ToDouble(LoadScalar(dtype_, piece.TileOf(0, {*position, 1}).data));
  }
}

std::optional<std::pair<double, double>> Sample::Bulk() const {
  std::vector<double> finite = draws_;
  std::erase_if(finite, [](double x) { return !std::isfinite(x); });
  if (finite.size() < kLeastDraws) return std::nullopt;
  const int64_t tail = simd::CeilDiv(std::ssize(finite), 20);
  const auto low = finite.begin() + tail;
  const auto high = finite.end() - 1 - tail;
  std::ranges::nth_element(finite, low);
  std::nth_element(low + 1, high, finite.end());
  const double width = *high - *low;
  if (width == 0) return std::nullopt;
  return std::pair(*low - width, *high + width);
}

Binning::Binning(DType dtype, std::vector<double> even_edges) : binner_(dtype, even_edges) {
  empty_.counts.resize(even_edges.size() - 1);
  empty_.edges = std::move(even_edges);
}

std::optional<Binning> Binning::For(DType dtype, int bins, const Scalar& min, const Scalar& max,
                                    const Sample& sample) {
  absl::StatusOr<Bins> whole = BinsOverData(bins, DType::kFloat64, std::pair(min, max));
  if (!whole.ok()) return std::nullopt;
  const double least = whole->edges.front();
  const double greatest = whole->edges.back();
  if (const auto bulk = sample.Bulk(); bulk && (least < bulk->first || bulk->second < greatest)) {
    const std::pair<Scalar, Scalar> range(std::max(least, bulk->first),
                                          std::min(greatest, bulk->second));
    if (auto narrow = BinsOverData(bins, DType::kFloat64, range); narrow.ok()) whole = narrow;
  }
  Binning binning(dtype, std::move(whole->edges));
  ArrayStats::Histogram& histogram = binning.empty_;
  histogram.wide_first = std::exchange(histogram.edges.front(), least) > least;
  histogram.wide_last = std::exchange(histogram.edges.back(), greatest) < greatest;
  return binning;
}

size_t Binning::BinOfZero() const {
  const std::span inner_edges = std::span(empty_.edges).subspan(1, empty_.counts.size() - 1);
  return std::ranges::upper_bound(inner_edges, 0.0) - inner_edges.begin();
}

void Binning::Count(const simd::Tile& row, std::span<int64_t> counts) const {
  thread_local std::array<simd::Buffer, 2> buffers;
  const auto* cells =
      reinterpret_cast<const int32_t*>(binner_.Cells(row, buffers[0], buffers[1]).data);
  const auto bins = static_cast<int32_t>(counts.size());
  const int64_t in_lanes = bins <= kMostBinsInLanes ? row.length - row.length % kCountingLanes : 0;
  if (in_lanes > 0) CountInLanes(cells, in_lanes, bins, counts.data());
  for (int64_t i = in_lanes; i < row.length; ++i) ++counts[BinOfCell(cells[i], bins)];
}

}  // namespace tenfold::inspect
