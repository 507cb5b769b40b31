// What the blocks of a long cumulative axis tell one another. The axis is cut into cells. A block
// first offers the totals of its own cells, and then asks for the sum of all earlier ones, so
// blocks run side by side. A total that nobody has offered is computed by whoever needs it.
// Thread-safe.
#pragma once

#include <map>

#include "tenfold/core/graph/node.h"
#include "tenfold/core/tensor/mutex.h"
#include "tenfold/core/window/panel.h"

namespace tenfold::window {

// The cells of one set of columns.
class Prefixes {
 public:
  using Carries = std::vector<Carry>;

  void Offer(int64_t cell, Carries totals);
  // The totals of all the cells before this one, which are none for the first.
  absl::StatusOr<Carries> Before(
      int64_t cell, absl::FunctionRef<absl::StatusOr<Carries>(int64_t cell)> totals_of);

 private:
  Mutex summing_;  // Taken before the other.
  std::vector<Carries> before_ ABSL_GUARDED_BY(summing_) = {{}};
  Mutex mutex_;
  int64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;  // Offers for earlier cells come too late.
  std::map<int64_t, Carries> offered_ ABSL_GUARDED_BY(mutex_);
};

class PrefixTable {
 public:
  explicit PrefixTable(int64_t cell_extent) : cell_extent_(cell_extent) {}

  [[nodiscard]] int64_t cell_extent() const { return cell_extent_; }
  // For the columns of a box, numbered with its axes in this order.
  Prefixes& Of(graph::Box box, size_t axis, const Dims& order);

 private:
  int64_t cell_extent_;
  Mutex mutex_;
  std::map<std::array<Dims, 4>, Prefixes> columns_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::window
