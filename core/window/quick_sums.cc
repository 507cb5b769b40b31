// Sums, means and variances of one input without weights, in one pass of the kernels in
// simd/sliding.h. This file checks that those will be exact, chooses their grids, and hands the
// few variances that they leave in doubt to the exact sums.
#include <bit>
#include <cmath>

#include "tenfold/core/simd/convert.h"
#include "tenfold/core/window/factor.h"
#include "tenfold/core/window/method.h"

namespace tenfold::window {
namespace {

using simd::SlidingSums;
using Statistic = SlidingSums::Statistic;

std::optional<Statistic> StatisticOf(Op op) {
  if (op == Op::kSum) return Statistic::kSum;
  if (op == Op::kMean) return Statistic::kMean;
  if (op == Op::kVar) return Statistic::kVariance;
  return op == Op::kStd ? std::optional(Statistic::kDeviation) : std::nullopt;
}

// Missing elements become NaN. Any other NaN becomes an infinity, which the kernels do not take.
template <typename T>
TENFOLD_VECTORIZED void MakeGaps(const Panel& panel, const simd::Tile values,
                                 const simd::StagedTile& out) {
  using Limits = std::numeric_limits<T>;
  for (int64_t line = 0; line < values.lines; ++line) {
    const uint8_t* __restrict mask = panel.MaskLine(line);
    T* __restrict gapped = out.Line<T>(line);
    for (int64_t lane = 0; lane < values.length; ++lane) {
      const T element = values.Cell<T>(line, lane);
      const T present = std::isnan(element) ? Limits::infinity() : element;
      gapped[lane] = mask[lane] != 0 ? Limits::quiet_NaN() : present;
    }
  }
}

class QuickSumSlider final : public Slider {
 public:
  QuickSumSlider(const Method& method, const Panel& panel, Statistic statistic)
      : method_(method),
        panel_(panel),
        state_(SlidingSums::kFields * panel.lanes),
        sums_{.values = panel.operands[0],
              .width = panel.width,
              .statistic = statistic,
              .is_wide = method.output().dtype != DType::kFloat32,
              .gaps_spread = panel.mask.data == nullptr,
              .ddof = statistic >= Statistic::kVariance ? method.plan.ddof : 0,
              .state = state_.data()},
        repair_budget_(panel.lines * panel.lanes / 2) {}

  // False if the elements do not suit the kernels.
  bool Start() {
    if (sums_.is_wide) {
      sums_.values =
          simd::Convert(sums_.values, method_.operand_dtype(), DType::kFloat64, widened_);
    }
    if (panel_.mask.data != nullptr && !method_.misses_only_nan) {
      const simd::StagedTile gapped(sums_.values, sums_.is_wide ? 8 : 4, gapped_);
      sums_.is_wide ? MakeGaps<double>(panel_, sums_.values, gapped)
                    : MakeGaps<float>(panel_, sums_.values, gapped);
      sums_.values = gapped.tile;
    }
    const simd::Magnitudes magnitudes = simd::MagnitudesOf(sums_.values, sums_.is_wide);
    if (std::isinf(magnitudes.greatest)) return false;
    sums_.has_gaps = magnitudes.has_nan;
    span_ = BitSpan::Of(magnitudes, method_.operand_dtype());
    if (!ChooseGrids()) return false;
    simd::Slide(sums_, 1, panel_.WindowOf(-1).count, nullptr);
    return true;
  }

  absl::Status Fill(const Band& band) override {
    if (exact_ != nullptr) return FillExactly(band);
    const int64_t end = panel_.first_end + band.rows.first;
    if (IsFloat(method_.output().dtype)) {
      return simd::Slide(sums_, end, band.rows.count, band.values) ? absl::OkStatus()
                                                                   : Repair(band);
    }
    auto* totals = totals_.Reserve<double>(band.size);
    simd::Slide(sums_, end, band.rows.count, reinterpret_cast<std::byte*>(totals));
    ops::Writer out = method_.WriterFor(band);
    out.PutEachInteger([totals](int64_t i) { return static_cast<int64_t>(totals[i]); });
    return out.status();
  }

  void AddTo(std::span<Carry> carries) const override {
    for (int64_t lane = 0; lane < std::ssize(carries); ++lane) {
      const auto field = [&](int index) { return state_[index * panel_.lanes + lane]; };
      const bool has_nan = sums_.has_gaps && sums_.gaps_spread &&
                           field(SlidingSums::kCount) < static_cast<double>(panel_.lines);
      carries[lane].Add({.total = ops::Real::OfDouble(field(SlidingSums::kHigh)) +
                                  ops::Real::OfDouble(field(SlidingSums::kLow)),
                         .special = has_nan ? ops::kNan : 0,
                         .low = span_.low});
    }
  }

 private:
  // A sum is below 2^bound, so slices on the grid 2^(bound - 53) add up exactly. What they leave
  // does too, with a few bits to spare for a mean's remainder, if it spans at most 51 bits.
  bool ChooseGrids() {
    constexpr int kSafeExponent = 400;
    const int depth_bits = static_cast<int>(std::bit_width<uint64_t>(panel_.depth() + 1));
    int bound = span_.top + depth_bits;
    for (const Carry& carry : panel_.carries) {
      if (carry.special != 0) return false;
      if (carry.total.sign() == 0) continue;
      bound =
          std::max({bound, span_.top + depth_bits + 1, static_cast<int>(carry.total.Top()) + 1});
      span_.low = std::min(span_.low, carry.low);
    }
    const bool is_spread = sums_.statistic >= Statistic::kVariance;
    const int result_bound = is_spread ? bound + span_.top : bound;
    if (std::abs(span_.top) > kSafeExponent || (!sums_.is_wide && result_bound > 126)) return false;
    if (!is_spread && (bound + depth_bits - span_.low > 104 || span_.low < -kSafeExponent ||
                       bound > kSafeExponent)) {
      return false;
    }
    const int integer_bits = IsInteger(method_.output().dtype) ? bound : span_.top;
    if (IsInteger(method_.operand_dtype()) && integer_bits > 53) return false;

    sums_.is_split = sums_.is_wide || bound - span_.low > 53;
    sums_.rounder = std::ldexp(1.5, bound - 1);
    sums_.square_rounder = std::ldexp(1.5, bound + span_.top - 1);
    // Each line may round the two low sums by 2^-106 of the bound squared, give or take a factor.
    sums_.doubt = std::ldexp(static_cast<double>(8 * panel_.lines + 64), 2 * bound - 106);
    for (int64_t lane = 0; lane < std::ssize(panel_.carries); ++lane) {
      const ops::Real& total = panel_.carries[lane].total;
      const ops::Real high = total.RoundedAt(bound - 53);
      state_[SlidingSums::kHigh * panel_.lanes + lane] = high.ToDouble();
      state_[SlidingSums::kLow * panel_.lanes + lane] = (total - high).ToDouble();
    }
    return true;
  }

  // Each window in doubt is summed again on its own. If they are many, the exact sums take over.
  absl::Status Repair(const Band& band) {
    constexpr int64_t kStartingCost = 512;  // In elements.
    const int64_t size = SizeOf(method_.output().dtype);
    const simd::Tile results = {band.values, 0, 1, band.size};
    for (int64_t i = 0; i < band.size; ++i) {
      if (!std::isinf(sums_.is_wide ? results.Cell<double>(0, i) : results.Cell<float>(0, i))) {
        continue;
      }
      const Range lines = panel_.WindowOf(band.rows.first + i / panel_.lanes);
      repair_budget_ -= lines.count + kStartingCost;
      if (repair_budget_ < 0) {
        rest_ = panel_;
        rest_.first_end += first_exact_row_ = band.rows.first;
        exact_ = StartExactSums(method_, rest_);
        return FillExactly(band);
      }
      const auto part_of = [&](const simd::Tile& tile, int64_t element_size) -> simd::Tile {
        if (tile.data == nullptr) return {};
        return {tile.data + lines.first * tile.pitch + i % panel_.lanes * element_size, tile.pitch,
                lines.count, 1};
      };
      const Panel one = {.operands = {part_of(panel_.operands[0], SizeOf(method_.operand_dtype()))},
                         .mask = part_of(panel_.mask, 1),
                         .lanes = 1,
                         .lines = lines.count,
                         .width = lines.count,
                         .first_end = lines.count};
      WindowCounts counts(one, 0);
      counts.MoveTo({0, 1});
      TENFOLD_RETURN_IF_ERROR(
          StartExactSums(method_, one)->Fill({{0, 1}, 1, band.values + i * size, 0, counts}));
    }
    return absl::OkStatus();
  }

  absl::Status FillExactly(Band band) {
    band.rows.first -= first_exact_row_;
    return exact_->Fill(band);
  }

  const Method& method_;
  const Panel& panel_;
  std::vector<double> state_;
  SlidingSums sums_;
  BitSpan span_;
  simd::Buffer widened_;
  simd::Buffer gapped_;
  simd::Buffer totals_;

  int64_t repair_budget_;
  int64_t first_exact_row_ = 0;
  Panel rest_;
  std::unique_ptr<Slider> exact_;
};

}  // namespace

std::unique_ptr<Slider> StartQuickSums(const Method& method, const Panel& panel) {
  const Plan& plan = method.plan;
  const std::optional<Statistic> statistic = StatisticOf(method.op);
  const DType from = method.operand_dtype();
  const DType to = method.output().dtype;
  const bool has_kernel = to == DType::kFloat64 || (to == DType::kFloat32 && from == to) ||
                          (method.op == Op::kSum && IsInteger(from) && IsInteger(to));
  if (!statistic || !has_kernel || plan.weights || IsComplex(from) ||
      plan.ddof != std::floor(plan.ddof) || panel.lanes % simd::kSlidingLanes != 0) {
    return nullptr;
  }
  auto slider = std::make_unique<QuickSumSlider>(method, panel, *statistic);
  return slider->Start() ? std::move(slider) : nullptr;
}

}  // namespace tenfold::window
