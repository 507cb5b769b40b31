// Numbers the points of a box in row-major order, and maps each number to a linear function of the
// point's coordinates: an address, a place in the result or an index within a group.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/container/inlined_vector.h"

namespace tenfold {

// The numbers [first, first + count).
struct Range {
  int64_t first = 0;
  int64_t count = 0;
};

class Walk {
 public:
  Walk() = default;
  explicit Walk(int64_t base) : base_(base) {}

  // Adds an axis inside all the others, fusing it with its neighbour if the steps allow.
  void AddAxis(int64_t extent, int64_t step) {
    if (extent == 1) return;
    if (inner_.extent == 1 || inner_.step == extent * step) {
      inner_ = {inner_.extent * extent, step};
    } else {
      outer_.push_back(inner_);
      inner_ = {extent, step};
    }
  }

  [[nodiscard]] Walk MovedBy(int64_t offset) const {
    Walk moved = *this;
    moved.base_ += offset;
    return moved;
  }

  // A run is a stretch of the innermost axis, over which values change by step().
  [[nodiscard]] int64_t run_length() const { return inner_.extent; }
  [[nodiscard]] int64_t step() const { return inner_.step; }
  [[nodiscard]] bool IsOneRun(Range range) const {
    return outer_.empty() || range.first % inner_.extent + range.count <= inner_.extent;
  }

  [[nodiscard]] int64_t At(int64_t number) const {
    if (outer_.empty()) return base_ + number * inner_.step;
    int64_t value = base_ + number % inner_.extent * inner_.step;
    number /= inner_.extent;
    for (size_t axis = outer_.size() - 1; axis > 0; --axis) {
      value += number % outer_[axis].extent * outer_[axis].step;
      number /= outer_[axis].extent;
    }
    return value + number * outer_[0].step;
  }

  // Calls visit(part, value) for each run's part of `range`, with the value at its start. Parts
  // are counted from the start of `range`.
  template <typename Visitor>
  void ForEachRun(Range range, const Visitor& visit) const {
    if (IsOneRun(range)) return visit(Range{0, range.count}, At(range.first));
    const Axis next = outer_.back();
    int64_t skipped = range.first % inner_.extent;
    int64_t turn = range.first / inner_.extent % next.extent;
    int64_t start = At(range.first - skipped);
    for (int64_t done = 0; done < range.count; skipped = 0) {
      const int64_t count = std::min(inner_.extent - skipped, range.count - done);
      visit(Range{done, count}, start + skipped * inner_.step);
      done += count;
      start += next.step;
      if (++turn == next.extent && done < range.count) {
        turn = 0;
        start = At(range.first + done);
      }
    }
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t step;
  };

  int64_t base_ = 0;
  absl::InlinedVector<Axis, 3> outer_;
  Axis inner_ = {1, 0};
};

}  // namespace tenfold
