// A group's elements in ascending order, and the ops that are read off those. One thread at a time
// may use a group.
#pragma once

#include <span>

#include "tenfold/core/ops/answer.h"
#include "tenfold/core/ops/keyed_elements.h"

namespace tenfold::ops {

// The elements of some neighbouring ranks.
struct SortedPage {
  Range ranks;
  KeyedElements entries;  // One for each rank, or a single one if all the elements are the same.

  [[nodiscard]] bool Has(int64_t rank) const { return rank >= ranks.first && rank < end(); }
  [[nodiscard]] int64_t end() const { return ranks.first + ranks.count; }
  // How many elements an entry stands for.
  [[nodiscard]] int64_t repeats() const { return entries.count == 1 ? ranks.count : 1; }
  [[nodiscard]] int64_t EntryAt(int64_t rank) const {
    return entries.count == 1 ? 0 : rank - ranks.first;
  }
};

// It is one page, unless it is too large for memory (paged_group.h).
class SortedGroup {
 public:
  SortedGroup(const KeyFormat& format, const KeyedElements& sorted)
      : format_(format), size_(sorted.count), page_{{0, sorted.count}, sorted} {}
  virtual ~SortedGroup() = default;

  [[nodiscard]] const KeyFormat& format() const { return format_; }
  [[nodiscard]] int64_t size() const { return size_; }

  // It lasts until the next call. Precondition: the rank is below size().
  const SortedPage& PageAt(int64_t rank) {
    if (!page_.Has(rank)) page_ = Load(rank);
    return page_;
  }
  int64_t KeyAt(int64_t rank) {
    const SortedPage& page = PageAt(rank);
    return page.entries.Key(page.EntryAt(rank));
  }

 protected:
  void set_size(int64_t size) { size_ = size; }

 private:
  virtual SortedPage Load(int64_t /*rank*/) { return page_; }

  const KeyFormat& format_;
  int64_t size_;
  SortedPage page_;
};

// Each is in the file of its name. Precondition: the group has an element, and no NaN.
Answer Mode(SortedGroup& group);
Answer Mad(SortedGroup& group, DType result);

// The output's values. The group may have NaN.
void WeightedQuantiles(SortedGroup& group, const Plan& plan, const OutputPlan& output,
                       std::span<Answer> answers);

}  // namespace tenfold::ops
