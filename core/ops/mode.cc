// mode: the value of the first longest run of equal elements in a sorted group.

#include "tenfold/core/ops/sorted_group.h"

namespace tenfold::ops {

Answer Mode(SortedGroup& group) {
  const simd::KeyOrder& order = group.format().order;
  // The two zeros are one value. Their keys are -1 and 0.
  const int64_t other_zero = IsFloat(order.dtype) ? -1 : 0;
  const auto tied = [other_zero](int64_t key) { return key == other_zero ? 0 : key; };
  constexpr int64_t kAtATime = 32;
  int64_t previous = tied(group.KeyAt(0));
  int64_t run = 0;
  int64_t mode = 0;
  int64_t longest = 0;
  for (int64_t rank = 0; rank < group.size();) {
    const SortedPage page = group.PageAt(rank);
    const int64_t repeats = page.repeats();
    for (int64_t first = 0; first < page.entries.count; first += kAtATime) {
      const int64_t end = std::min(first + kAtATime, page.entries.count);
      // If the last of these continues the run, they all do.
      const int64_t skipped = page.entries.Key(end - 1) == previous ? end - 1 - first : 0;
      run += skipped;
      for (int64_t i = first + skipped; i < end; ++i) {
        const int64_t key = tied(page.entries.Key(i));
        run = (run & -static_cast<int64_t>(key == previous)) + repeats;
        previous = key;
        mode = run > longest ? key : mode;
        longest = std::max(longest, run);
      }
    }
    rank = page.end();
  }
  return AnswerOf(order.ValueOf(mode));
}

}  // namespace tenfold::ops
