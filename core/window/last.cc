// The last element of each window that is not missing, which fills gaps forward. It is the latest
// one of its lane so far: if that has left the window, the window is empty, and so is marked.
#include <algorithm>
#include <vector>

#include "tenfold/core/window/panel_keys.h"

namespace tenfold::window {
namespace {

template <typename Key>
class LastSlider final : public Slider {
 public:
  LastSlider(const Method& method, const Panel& panel, simd::KeyOrder order)
      : method_(method),
        panel_(panel),
        keys_(panel, order, /*absent=*/0),
        latest_(panel.lanes),
        results_(panel.band_rows() * panel.lanes) {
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

 private:
  // Takes in so many more lines, and unless `out` is null, writes each window's elements.
  TENFOLD_VECTORIZED static void Move(LastSlider& self, int64_t count, Key* out) {
    const int64_t lanes = self.panel_.lanes;
    Key* __restrict latest = self.latest_.data();
    for (const int64_t end = self.line_ + count; self.line_ < end; ++self.line_) {
      if (self.line_ < self.panel_.lines) {
        const Key* __restrict keys = self.keys_.Line(self.line_);
        if (const uint8_t* __restrict mask = self.panel_.MaskLine(self.line_)) {
          for (int64_t i = 0; i < lanes; ++i) {
            const Key key = keys[i];
            latest[i] = mask[i] != 0 ? latest[i] : key;
          }
        } else {
          std::copy_n(keys, lanes, latest);
        }
      }
      if (out != nullptr) out = std::copy_n(latest, lanes, out);
    }
  }

  const Method& method_;
  const Panel& panel_;
  PanelKeys<Key> keys_;
  std::vector<Key> latest_;
  std::vector<Key> results_;
  int64_t line_ = 0;  // The next to come in.
};

}  // namespace

std::unique_ptr<Slider> StartLast(const Method& method, const Panel& panel) {
  const simd::KeyOrder order = {method.operand_dtype(), false};
  if (order.key_size() == 4) return std::make_unique<LastSlider<int32_t>>(method, panel, order);
  return std::make_unique<LastSlider<int64_t>>(method, panel, order);
}

}  // namespace tenfold::window
