// Extremes, by the method of van Herk, Gil and Werman. The lines are cut into stretches as long as
// the window, so a window is the end of one stretch and the start of the next. The extremes of all
// a stretch's ends take one pass up it, and those of its starts one pass down. That makes three
// comparisons for each element, at any width. A minimum is the maximum of reversed keys.
#include "tenfold/core/window/panel_keys.h"

namespace tenfold::window {
namespace {

template <typename Key>
class ExtremeSlider final : public Slider {
 public:
  ExtremeSlider(const Method& method, const Panel& panel, simd::KeyOrder order)
      : method_(method),
        panel_(panel),
        keys_(panel, order, kLowest),
        floor_(panel.lanes, method.initial ? KeyOf(*method.initial) : kLowest),
        results_(panel.band_rows() * panel.lanes) {
    for (size_t lane = 0; lane < panel.carries.size(); ++lane) {
      floor_[lane] = static_cast<Key>(std::max<int64_t>(floor_[lane], panel.carries[lane].key));
    }
    start_ = floor_;
    Move(*this, panel.first_end - 1, nullptr);
  }

  absl::Status Fill(const Band& band) override {
    Move(*this, band.rows.count, results_.data());
    ops::Writer out = method_.WriterFor(band);
    if (method_.keeps_elements) {
      keys_.PutElements(results_.data(), band.size, out);
    } else {
      for (int64_t i = 0; i < band.size; ++i) out.PutScalar(i, keys_.order().ValueOf(results_[i]));
    }
    return out.status();
  }

  void AddTo(std::span<Carry> carries) const override {
    for (size_t lane = 0; lane < carries.size(); ++lane) carries[lane].Add({.key = start_[lane]});
  }

 private:
  static constexpr Key kLowest = std::numeric_limits<Key>::min();

  [[nodiscard]] Key KeyOf(const Scalar& value) const {
    uint64_t bits = 0;
    std::memcpy(&bits, ToElement(value, keys_.order().dtype)->data(), sizeof(bits));
    return static_cast<Key>(keys_.order().KeyOf(bits));
  }

  // `out` may be `a`.
  [[gnu::always_inline]] static void Greater(const Key* a, const Key* b, int64_t lanes, Key* out) {
    constexpr int64_t kLanes = 16;
    int64_t lane = 0;
    for (; lane + kLanes <= lanes; lane += kLanes) {
#pragma GCC ivdep
#pragma GCC unroll 1
      for (int64_t i = 0; i < kLanes; ++i) out[lane + i] = std::max(a[lane + i], b[lane + i]);
    }
    for (; lane < lanes; ++lane) out[lane] = std::max(a[lane], b[lane]);
  }

  // Takes in so many more lines, and unless `out` is null, writes each window's extremes.
  TENFOLD_VECTORIZED static void Move(ExtremeSlider& self, int64_t count, Key* out) {
    const Panel panel = self.panel_;
    const int64_t lanes = panel.lanes;
    Key* start = self.start_.data();
    for (const int64_t last = self.line_ + count; self.line_ < last; ++self.line_, ++self.place_) {
      if (self.place_ == panel.width) self.BeginStretch();
      if (self.line_ < panel.lines) Greater(start, self.keys_.Line(self.line_), lanes, start);
      if (out == nullptr) continue;
      const int64_t first = self.place_ + 1;  // Of the window, in the stretch before.
      Greater(start, first < self.end_lines_ ? self.ends_ + first * lanes : start, lanes, out);
      out += lanes;
    }
  }

  [[gnu::always_inline]] void BeginStretch() {
    const int64_t lanes = panel_.lanes;
    const Range before = panel_.Inside({line_ - panel_.width, panel_.width});
    end_lines_ = before.count;
    ends_ = ends_buffer_.Reserve<Key>(panel_.depth() * lanes);
    const Key* below = floor_.data();
    for (int64_t i = before.count - 1; i > 0; --i) {
      Greater(below, keys_.Line(before.first + i), lanes, ends_ + i * lanes);
      below = ends_ + i * lanes;
    }
    Greater(floor_.data(), floor_.data(), lanes, start_.data());
    place_ = 0;
  }

  const Method& method_;
  const Panel& panel_;
  PanelKeys<Key> keys_;
  std::vector<Key> floor_;  // What every window of a lane has, beside its lines.
  std::vector<Key> start_;  // Of this stretch so far.
  std::vector<Key> results_;
  simd::Buffer ends_buffer_;
  Key* ends_ = nullptr;  // Of the stretch before, from each of its lines on.
  int64_t end_lines_ = 0;
  int64_t line_ = 0;   // The next to come in.
  int64_t place_ = 0;  // Of that line, in its stretch.
};

}  // namespace

std::unique_ptr<Slider> StartExtremes(const Method& method, const Panel& panel) {
  const simd::KeyOrder order = {method.operand_dtype(), method.op == Op::kMin};
  if (order.key_size() == 4) return std::make_unique<ExtremeSlider<int32_t>>(method, panel, order);
  return std::make_unique<ExtremeSlider<int64_t>>(method, panel, order);
}

}  // namespace tenfold::window
