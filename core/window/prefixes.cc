#include "tenfold/core/window/prefixes.h"

namespace tenfold::window {

void Prefixes::Offer(int64_t cell, Carries totals) {
  const Lock lock(mutex_);
  if (cell >= taken_) offered_[cell] = std::move(totals);
}

absl::StatusOr<Prefixes::Carries> Prefixes::Before(
    int64_t cell, absl::FunctionRef<absl::StatusOr<Carries>(int64_t cell)> totals_of) {
  const Lock summing(summing_);
  for (int64_t next = std::ssize(before_) - 1; next < cell; ++next) {
    Carries sum;
    {
      const Lock lock(mutex_);
      if (auto offer = offered_.extract(next)) sum = std::move(offer.mapped());
      taken_ = next + 1;
    }
    if (sum.empty()) {
      TENFOLD_ASSIGN_OR_RETURN(sum, totals_of(next));
    }
    for (size_t column = 0; column < before_[next].size(); ++column) {
      sum[column].Add(before_[next][column]);
    }
    before_.push_back(std::move(sum));
  }
  return before_[cell];
}

Prefixes& PrefixTable::Of(graph::Box box, size_t axis, const Dims& order) {
  box.steps.resize(box.shape.size(), 1);
  box.origin[axis] = box.shape[axis] = box.steps[axis] = 0;
  const Lock lock(mutex_);
  return columns_[{box.origin, box.shape, box.steps, order}];
}

}  // namespace tenfold::window
