// Reductions of datetime64 and timedelta64, as reductions of their int64 counts. A mean or a
// quantile is rounded once to a whole count. NaT is the least int64, so a group holds one exactly
// if that is its minimum: the spec gains a min, and those groups' results then become NaT. A plain
// value.
#pragma once

#include "tenfold/core/plan/result.h"
#include "tenfold/core/plan/spec.h"
#include "tenfold/core/tensor/logical_type.h"

namespace tenfold {

class TimeReduction {
 public:
  // For numbers, whose results it leaves alone.
  TimeReduction() = default;

  // Turns `spec` into that for the counts of an input of this type and shape, and refuses what
  // means nothing on times. Precondition: the type is a time.
  static absl::StatusOr<TimeReduction> Rewrite(ReduceSpec& spec, const LogicalType& type,
                                               const Dims& shape);

  // From the result of the rewritten spec to that of the caller's.
  void Finish(Result& result) const;

  // For a result that is a node of a graph, which must do the same with steps.
  [[nodiscard]] std::optional<size_t> minimum() const { return minimum_; }
  static bool GivesTimes(Op op);

 private:
  std::string type_name_;
  size_t asked_ops_ = 0;
  std::optional<size_t> minimum_;  // The output that shows NaT, unless that is skipped.
};

}  // namespace tenfold
