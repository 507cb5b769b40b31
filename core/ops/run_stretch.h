// What longest_run and count_runs know of a stretch of one group, how two stretches join, and the
// kernels that find the stretches of a tile. Thread-safe.
#pragma once

#include <algorithm>

#include "tenfold/core/aggregate/batch.h"

namespace tenfold::ops {

// The indices from `first` up to `end`. One that has no element of the group counts as false.
struct RunStretch {
  int64_t first = 0;
  int64_t end = 0;
  int64_t head = 0;   // The length of the run that starts at `first`,
  int64_t tail = 0;   // and of the one that reaches `end`.
  int64_t value = 0;  // The op's, for this stretch alone.

  [[nodiscard]] int64_t length() const { return end - first; }
};

struct RunRule {
  int64_t min_length;  // That of count_runs, or 0 for longest_run.

  [[nodiscard]] int64_t ValueOfRun(int64_t length) const {
    return min_length == 0 ? length : length >= min_length ? 1 : 0;
  }
  [[nodiscard]] RunStretch OfElement(int64_t index, int64_t truth) const {
    return {index, index + 1, truth, truth, ValueOfRun(truth)};
  }

  // `b` comes after `a`, and any gap between them counts as false. Either may be empty. It has no
  // branches, so that loops over groups vectorize.
  [[nodiscard]] RunStretch Join(RunStretch a, RunStretch b) const {
    const int64_t before = a.end == b.first ? a.tail : 0;
    const int64_t after = a.end == b.first ? b.head : 0;
    const int64_t across = ValueOfRun(before + after);
    const int64_t longest = std::max(std::max(a.value, b.value), across);
    const int64_t count = a.value + b.value - ValueOfRun(before) - ValueOfRun(after) + across;
    const int64_t head = a.head + (a.head == a.length() ? after : 0);
    const int64_t tail = b.tail + (b.tail == b.length() ? before : 0);
    return {a.length() == 0 ? b.first : a.first, b.length() == 0 ? a.end : b.end,
            a.length() == 0 ? b.head : head, b.length() == 0 ? a.tail : tail,
            min_length == 0 ? longest : count};
  }
};

// A byte for each element: 1 if it is nonzero and not missing, and otherwise 0.
Tile TruthsOf(Batch& batch, DType dtype);

// Of one row of such a tile, whose elements have the indices from `first` on.
RunStretch StretchOfRow(const Tile& truths, int64_t row, int64_t first, RunRule rule);

// The heads, tails and values of such a tile's columns, in fields 0, 1 and 2.
Summary<uint16_t> StretchesOfColumns(const Tile& truths, const Indices& indices, RunRule rule,
                                     Buffer& buffer);

}  // namespace tenfold::ops
