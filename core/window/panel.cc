#include "tenfold/core/window/panel.h"

#include <algorithm>

namespace tenfold::window {
namespace {

[[gnu::always_inline]] inline void CountMissing(const uint8_t* __restrict mask, int64_t each,
                                                int64_t lanes, int64_t* __restrict offsets) {
  for (int64_t lane = 0; lane < lanes; ++lane) offsets[lane] += mask[lane] != 0 ? each : 0;
}

TENFOLD_VECTORIZED void CountWindows(const Panel& panel, Range rows, int64_t* __restrict offsets,
                                     int64_t* __restrict counts) {
  const int64_t lanes = panel.lanes;
  for (int64_t row = rows.first; row < rows.first + rows.count; ++row, counts += lanes) {
    const int64_t entering = panel.Entering({row, 1}).first;
    const int64_t leaving = panel.Leaving({row, 1}).first;
    if (panel.mask.data != nullptr) {
      if (entering < panel.lines) CountMissing(panel.MaskLine(entering), -1, lanes, offsets);
      if (leaving >= 0) CountMissing(panel.MaskLine(leaving), 1, lanes, offsets);
    }
    const int64_t lines = panel.WindowOf(row).count;
    for (int64_t lane = 0; lane < lanes; ++lane) counts[lane] = offsets[lane] + lines;
  }
}

TENFOLD_VECTORIZED void CountFirstLines(const Panel& panel, int64_t* offsets) {
  const Range lines = panel.WindowOf(-1);
  for (int64_t line = lines.first; line < lines.first + lines.count; ++line) {
    CountMissing(panel.MaskLine(line), -1, panel.lanes, offsets);
  }
}

TENFOLD_VECTORIZED bool MarkWindows(const int64_t* __restrict counts, int64_t size,
                                    int64_t min_count, uint8_t* __restrict marks) {
  uint8_t any = 0;
  for (int64_t i = 0; i < size; ++i) any |= marks[i] = counts[i] < min_count ? 1 : 0;
  return any != 0;
}

}  // namespace

void Carry::Add(const Carry& other) {
  count += other.count;
  total = total + other.total;
  special += other.special;
  low = std::min(low, other.low);
  key = std::max(key, other.key);
}

WindowCounts::WindowCounts(const Panel& panel, int64_t min_count)
    : panel_(panel),
      min_count_(min_count),
      offsets_(panel.lanes),
      counts_(count_buffer_.Reserve<int64_t>(panel.band_rows() * panel.lanes)),
      marks_(mark_buffer_.Reserve<bool>(panel.band_rows() * panel.lanes + simd::kVectorBytes)) {
  std::ranges::transform(panel.carries, offsets_.begin(), &Carry::count);
  least_carried_ = std::ranges::min(offsets_);
  if (panel.mask.data != nullptr) CountFirstLines(panel, offsets_.data());
}

// Without a mask, a window has the fewest elements at one end of a band or the other.
void WindowCounts::MoveTo(Range rows) {
  rows_ = rows;
  is_filled_ = false;
  const int64_t fewest = std::min(panel_.WindowOf(rows.first).count,
                                  panel_.WindowOf(rows.first + rows.count - 1).count);
  has_marks_ = (panel_.mask.data != nullptr || least_carried_ + fewest < min_count_) &&
               MarkWindows(Each(), rows.count * panel_.lanes, min_count_,
                           reinterpret_cast<uint8_t*>(marks_));
}

bool WindowCounts::AreAll(int64_t count) const {
  return panel_.mask.data == nullptr && panel_.carries.empty() && count == panel_.depth() &&
         panel_.WindowOf(rows_.first).count == count &&
         panel_.WindowOf(rows_.first + rows_.count - 1).count == count;
}

const int64_t* WindowCounts::Each() {
  if (!is_filled_) CountWindows(panel_, rows_, offsets_.data(), counts_);
  is_filled_ = true;
  return counts_;
}

void WindowCounts::AddTo(std::span<Carry> carries) const {
  for (size_t lane = 0; lane < carries.size(); ++lane) {
    carries[lane].count += offsets_[lane] + panel_.WindowOf(-1).count;
  }
}

}  // namespace tenfold::window
