// A panel is the matrix that windows move down: each column, or lane, is a stretch of the axis.
// Its results are made a band at a time, and have a row for each window.
#pragma once

#include <array>
#include <limits>
#include <span>
#include <vector>

#include "tenfold/core/numeric/real.h"
#include "tenfold/core/simd/tile.h"
#include "tenfold/core/tensor/walk.h"

namespace tenfold::window {

// The most results in a band, unless one row has more.
inline constexpr int64_t kBandElements = 2048;

// What the earlier elements of a lane add to a cumulative sum or extreme.
struct Carry {
  void Add(const Carry& other);

  int64_t count = 0;
  ops::Real total;                                    // Of the finite elements.
  double special = 0;                                 // The sum of the others.
  int low = std::numeric_limits<int>::max();          // The total is a multiple of 2^low.
  int64_t key = std::numeric_limits<int64_t>::min();  // Of the extreme.
};

struct Panel {
  // The lines of a row's window. It may reach past either end of the panel, where there are none.
  [[nodiscard]] Range WindowOf(int64_t row) const {
    return Inside({first_end + row - width, width});
  }
  // The lines that join and leave the window as it moves to these rows, one for each.
  [[nodiscard]] Range Entering(Range rows) const {
    return {first_end - 1 + rows.first, rows.count};
  }
  [[nodiscard]] Range Leaving(Range rows) const {
    return {first_end - 1 - width + rows.first, rows.count};
  }
  [[nodiscard]] Range Inside(Range some) const {
    const int64_t first = std::clamp<int64_t>(some.first, 0, lines);
    return {first, std::clamp(some.first + some.count, first, lines) - first};
  }
  // The most lines in a window.
  [[nodiscard]] int64_t depth() const { return std::min(width, lines); }
  [[nodiscard]] int64_t band_rows(int64_t slots = 1) const {
    return std::max<int64_t>(kBandElements / (lanes * slots), 1);
  }
  // Null if no element of the panel is missing.
  [[nodiscard]] const uint8_t* MaskLine(int64_t line) const {
    if (mask.data == nullptr) return nullptr;
    return reinterpret_cast<const uint8_t*>(mask.data + line * mask.pitch);
  }

  std::array<simd::Tile, 3> operands;  // The values, the second input and the weights.
  simd::Tile mask;
  int64_t lanes = 0;
  int64_t lines = 0;
  int64_t width = 0;
  int64_t first_end = 0;           // The line after the first row's window.
  std::span<const Carry> carries;  // One for each lane, or none.
};

// How many elements each window of a band has, and whether those are too few.
class WindowCounts {
 public:
  WindowCounts(const Panel& panel, int64_t min_count);

  // Precondition: the bands come in order.
  void MoveTo(Range rows);

  [[nodiscard]] bool AreAll(int64_t count) const;
  const int64_t* Each();
  [[nodiscard]] const bool* marks() const { return has_marks_ ? marks_ : nullptr; }

  // Adds those of the lines that come before the first row's last one.
  void AddTo(std::span<Carry> carries) const;

 private:
  const Panel& panel_;
  int64_t min_count_;
  int64_t least_carried_ = 0;
  Range rows_;
  bool is_filled_ = false;
  bool has_marks_ = false;
  std::vector<int64_t> offsets_;  // For each lane: what it carries, less what its window misses.
  simd::Buffer count_buffer_;
  simd::Buffer mark_buffer_;
  int64_t* counts_;
  bool* marks_;
};

struct Band {
  Range rows;
  int64_t size;  // Its rows times the lanes.
  // Dense and aligned. If the op has several values for a window, each slot has a matrix of its
  // own.
  std::byte* values;
  int64_t slot_bytes;
  WindowCounts& counts;
};

}  // namespace tenfold::window
