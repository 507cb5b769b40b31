// Computes part of a reduction's result, from just the part of its input that feeds it: what
// databases call pushing a selection down through an aggregate. Immutable and thread-safe.
#pragma once

#include "tenfold/core/graph/input.h"
#include "tenfold/core/planner/axis_labels.h"

namespace tenfold::planner {

class ResultSlicer {
 public:
  // Reads the labels, if they are in memory and lie along one axis.
  explicit ResultSlicer(std::shared_ptr<const BoundReduction> whole);

  [[nodiscard]] const BoundReduction& whole() const { return *whole_; }
  // Null unless some labels can be computed without the others.
  [[nodiscard]] const AxisLabels* labels() const { return labels_.get(); }

  // Boxes are of the plan's result shape. This is the least that has `box` and can be computed.
  [[nodiscard]] graph::Box Widened(graph::Box box) const;
  // Precondition: Widened gave the box.
  [[nodiscard]] BoundReduction Slice(const graph::Box& box) const;

 private:
  std::shared_ptr<const BoundReduction> whole_;
  std::shared_ptr<const AxisLabels> labels_;
  std::vector<int64_t> by_label_;  // The indices of the labels' axis, by rising label.
};

}  // namespace tenfold::planner
