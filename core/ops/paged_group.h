// A sorted group that is too large for memory. Each page is fetched by a pass over the input.
//
// It is a radix sort from the leading bits, which does only the work that is asked for. A pass
// counts the elements in equal ranges of their keys, which tells the ranks in each range. When a
// rank is wanted, another pass collects its range, which is then sorted. A range that is too full
// for that is first counted again in finer ones, and one whose elements are all the same needs no
// pass.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "tenfold/core/aggregate/passes.h"
#include "tenfold/core/ops/sorted_group.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::ops {

class PagedGroup final : public SortedGroup {
 public:
  // What it takes beside a room for so many elements, and the scratch memory to sort those.
  static int64_t BytesFor(int64_t room);

  // Its pages lie in `room`, and `scratch` is as large. The arguments outlive it.
  PagedGroup(const KeyFormat& format, const KeyedElements& room, std::byte* scratch,
             const TakePass& take_pass);

  // Takes the pass that finds the group's size.
  void Count();
  // Each pass hands it all the group's elements, from many threads at once. It overwrites them.
  void Add(const KeyedElements& elements);
  // After a failure, the elements are all 0 and no more passes are taken.
  [[nodiscard]] const absl::Status& status() const { return status_; }

 private:
  // An element's key above its weight's bits, so that elements with one code are the same.
  using Code = Uint128;
  // The elements with the codes from `low` to `high`.
  struct Bin {
    Code low = ~Code{0};
    Code high = 0;
    Range ranks;
  };

  SortedPage Load(int64_t rank) override;
  std::vector<Bin> Split(const Bin& bin);
  void Collect(const Bin& bin, SortedPage& page, const KeyedElements& room);
  void CheckCount(int64_t found, int64_t expected);

  const TakePass& take_pass_;
  absl::Status status_;
  std::vector<Bin> bins_;  // By rank.
  // Two pages are kept, since a search may go back and forth between two places.
  std::array<KeyedElements, 2> rooms_;
  std::array<SortedPage, 2> pages_;
  size_t latest_ = 0;
  std::array<int64_t, 2> repeated_{};  // The memory of a page with a single entry.
  std::byte* scratch_;
  const int64_t most_parts_;

  // What the current pass does with the elements of `wanted_`: it counts them in `parts_` if there
  // are any, and otherwise collects them in `target_`.
  Bin wanted_;
  int shift_ = 0;
  Mutex mutex_;  // Guards the entries of `parts_` during a pass.
  std::vector<Bin> parts_;
  KeyedElements target_;
  std::atomic<int64_t> collected_ = 0;
};

}  // namespace tenfold::ops
