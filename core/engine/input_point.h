// What derivative rules see of a reduction's input. Their statistics are ordinary reductions, of
// the input or of expressions in it. It borrows the plan and the context; one thread may use it.
#pragma once

#include "tenfold/core/aggregate/derivative_rule.h"
#include "tenfold/core/engine/reduce.h"

namespace tenfold::engine {

class InputPoint final : public ops::Point {
 public:
  // Preconditions: the input is float, has elements, and has been checked against the plan; its
  // mask, if any, has the plan's shape.
  InputPoint(const Plan& plan, Input input, Ties ties, const Context& context);

  // An upper bound on what a rule has allocated at any time, saturating.
  static int64_t MemoryFor(const Plan& plan, int threads);

  [[nodiscard]] const Plan& plan() const override { return plan_; }
  [[nodiscard]] Ties ties() const override { return ties_; }
  [[nodiscard]] ops::Expression input() const override { return values_; }
  [[nodiscard]] ops::Expression positions() const override;
  absl::StatusOr<ops::Expression> Counts() override;
  absl::StatusOr<std::vector<ops::Statistic>> Reduce(const std::vector<Op>& ops,
                                                     const ops::Expression& terms) override;

  // True where an element is missing; absent if none can be.
  [[nodiscard]] const std::optional<ops::Expression>& missing() const { return missing_; }

  // `values`, with a mask of the input's missing elements.
  [[nodiscard]] Input Masked(TensorView values) const;

  // A float64 view that is quick to read in the order in which the input is.
  [[nodiscard]] TensorView ViewOf(const ops::Expression& terms) const;

  // Gives each element its group's entry. Precondition: `groups` has the result's shape, with or
  // without keepdims.
  [[nodiscard]] ops::Expression Spread(const TensorView& groups) const;

 private:
  const Plan& plan_;
  Input input_;
  Ties ties_;
  const Context& context_;
  Dims order_;  // The axes, by falling stride.
  ops::Expression values_;
  std::optional<ops::Expression> missing_;
  std::optional<ops::Expression> counts_;
};

// The plan of `ops` over the groups of `plan`, for float input of `dtype` and results of `result`.
// Only a mask says what is missing in that input. The other options are the plan's.
Plan PlanOverGroups(const Plan& plan, const std::vector<Op>& ops, DType dtype, DType result);

}  // namespace tenfold::engine
