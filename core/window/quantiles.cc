// Medians and quantiles. Missing elements have the greatest key, so they change no other's rank.
// Each value takes two picks from a sorted window, and a last pick shows whether that has a NaN.
#include <cmath>

#include "tenfold/core/ops/quantile_value.h"
#include "tenfold/core/window/sorted_windows.h"

namespace tenfold::window {
namespace {

template <typename Key>
class QuantileSlider final : public Slider {
 public:
  QuantileSlider(const Method& method, const Panel& panel, simd::KeyOrder order)
      : method_(method),
        keys_(panel, order, kGreatest),
        quantiles_(ops::QuantilesOf(method.plan)),
        picks_(2 * std::ssize(quantiles_) + 1),
        windows_(SortedWindows<Key>::Start(panel, keys_, picks_)) {}

  absl::Status Fill(const Band& band) override {
    const bool are_full = band.counts.AreAll(method_.plan.group_size);
    if (!are_full || band.size != full_size_) FindRanks(band);
    full_size_ = are_full ? band.size : 0;
    picked_.resize(picks_ * band.size);
    windows_->Pick(band.rows, ranks_.data(), picked_.data());
    for (int64_t slot = 0; slot < std::ssize(quantiles_); ++slot) {
      TENFOLD_RETURN_IF_ERROR(Put(band, slot));
    }
    return absl::OkStatus();
  }

 private:
  using Float = typename PanelKeys<Key>::Float;
  static constexpr Key kGreatest = std::numeric_limits<Key>::max();

  void FindRanks(const Band& band) {
    const int64_t* counts = band.counts.Each();
    ranks_.resize(picks_ * band.size);
    fractions_.resize(quantiles_.size() * band.size);
    interpolates_ = false;
    for (int64_t slot = 0; slot < std::ssize(quantiles_); ++slot) {
      ops::QuantilePosition position = {};
      for (int64_t i = 0; i < band.size; ++i) {
        if (i == 0 || counts[i] != counts[i - 1]) {
          position = ops::PositionOf(quantiles_[slot], std::max<int64_t>(counts[i], 1));
          interpolates_ |= position.fraction > 0;
        }
        ranks_[2 * slot * band.size + i] = static_cast<int32_t>(position.rank);
        ranks_[(2 * slot + 1) * band.size + i] = static_cast<int32_t>(position.upper_rank());
        fractions_[slot * band.size + i] = position.fraction;
      }
    }
    for (int64_t i = 0; i < band.size; ++i) {
      ranks_[(picks_ - 1) * band.size + i] =
          static_cast<int32_t>(std::max<int64_t>(counts[i] - 1, 0));
    }
  }

  TENFOLD_VECTORIZED static void SpreadNan(const Key* __restrict last, int64_t count,
                                           Key* __restrict keys) {
    for (int64_t i = 0; i < count; ++i) keys[i] = last[i] == kGreatest ? kGreatest : keys[i];
  }

  absl::Status Put(const Band& band, int64_t slot) {
    const simd::KeyOrder& order = keys_.order();
    Key* low = &picked_[2 * slot * band.size];
    Key* high = low + band.size;
    if (IsFloat(order.dtype)) {
      for (Key* keys : {low, high}) SpreadNan(&picked_[(picks_ - 1) * band.size], band.size, keys);
    }
    ops::Writer out = method_.WriterFor(band, slot);
    if (method_.keeps_elements) keys_.PutElements(low, band.size, out);
    if (method_.keeps_elements && !interpolates_) return absl::OkStatus();
    const bool are_floats = method_.keeps_elements && IsFloat(order.dtype);
    auto* floats = out.values<Float>();
    if (are_floats) {
      uppers_.resize(band.size);
      ops::Writer upper(method_.output(), false, band.size,
                        reinterpret_cast<std::byte*>(uppers_.data()), nullptr, nullptr);
      keys_.PutElements(high, band.size, upper);
    }
    for (int64_t i = 0; i < band.size; ++i) {
      if (method_.keeps_elements && low[i] == high[i]) continue;
      const double fraction = fractions_[slot * band.size + i];
      if (are_floats) {
        floats[i] =
            static_cast<Float>(ops::QuicklyBetween(floats[i], uppers_[i], fraction, out.is_wide()));
        if (!std::isnan(floats[i])) continue;
      }
      ops::PutAnswer(ops::ValueBetween(order, low[i], high[i], fraction, out.dtype()), i, out);
    }
    return out.status();
  }

  const Method& method_;
  PanelKeys<Key> keys_;
  std::vector<ops::Quantile> quantiles_;
  int64_t picks_;
  std::unique_ptr<SortedWindows<Key>> windows_;
  std::vector<int32_t> ranks_;
  std::vector<double> fractions_;
  bool interpolates_ = false;
  int64_t full_size_ = 0;  // Of the band that those are for, if all its windows were full.
  std::vector<Key> picked_;
  std::vector<Float> uppers_;
};

}  // namespace

std::unique_ptr<Slider> StartQuantiles(const Method& method, const Panel& panel) {
  const simd::KeyOrder order = {method.operand_dtype()};
  if (order.key_size() == 4) return std::make_unique<QuantileSlider<int32_t>>(method, panel, order);
  return std::make_unique<QuantileSlider<int64_t>>(method, panel, order);
}

}  // namespace tenfold::window
