// A generated tensor and its reduction, worked out by plain loops that share nothing with the
// server's kernels. The elements are small multiples of a power of two, so that the loops are exact
// wherever the server must be. Immutable, and so thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "tenfold/core/plan/plan.h"
#include "tenfold/core/plan/result.h"

namespace tenfold::cli {

class KnownAnswer {
 public:
  // Precondition: the plan has elements, and no options but ops, axes, groups and those of
  // ChooseOrderParameters. A second has the input's dtype, and no label would be without elements.
  explicit KnownAnswer(const Plan& plan);

  [[nodiscard]] const Tensor& input() const { return input_; }
  [[nodiscard]] const std::optional<Tensor>& second() const { return second_; }
  // These two vary along the reduced axes. They are float32 and int32.
  [[nodiscard]] const std::optional<Tensor>& weights() const { return weights_; }
  [[nodiscard]] const std::optional<Tensor>& labels() const { return labels_; }

  // Ops of the exact tier must match bit for bit, and the others within their promised bound.
  [[nodiscard]] bool Matches(const Result& result) const;

 private:
  struct Expected {
    Output output;
    std::vector<double> tolerances;  // One for each group, or none if the output is exact.
  };

  Tensor input_;
  std::optional<Tensor> second_;
  std::optional<Tensor> weights_;
  std::optional<Tensor> labels_;
  std::optional<Tensor> counts_;
  std::vector<Expected> expected_;
};

}  // namespace tenfold::cli
