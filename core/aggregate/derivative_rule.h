// An op's derivative rule. Each element has a slope, the derivative of its group's value with
// respect to it, and a rule gives that slope times a seed. With the cotangent as the seed that is
// the VJP; with the tangent, its sum over each group is the JVP.
//
// Rules need not mind missing elements: statistics leave them out, and their terms are dropped.
// Nor need they mind an element's own weight, by which its term is multiplied afterwards.
#pragma once

#include <optional>
#include <vector>

#include "tenfold/core/aggregate/expression.h"
#include "tenfold/core/plan/plan.h"

namespace tenfold::ops {

// An op's result in float64. In the expressions, each element has its group's entry.
struct Statistic {
  Tensor values;
  Expression value;
  // Of a _with_index op. For prod it is an exponent, and `value` is the mantissa that it scales.
  std::optional<Expression> index;
};

// The input at which a derivative is taken.
class Point {
 public:
  virtual ~Point() = default;

  [[nodiscard]] virtual const Plan& plan() const = 0;
  [[nodiscard]] virtual Ties ties() const = 0;
  [[nodiscard]] virtual Expression input() const = 0;
  [[nodiscard]] virtual Expression positions() const = 0;  // Each element's index in its group.

  // How many elements of each group are not missing, or the sum of their weights. A rule that asks
  // must divide by it, since a sum near either end of the range is scaled, with its weights and
  // ddof.
  virtual absl::StatusOr<Expression> Counts() = 0;
  [[nodiscard]] virtual Expression ddof() const = 0;

  // Reduces `terms` over the plan's groups in one pass, with the options that the plan's op takes.
  virtual absl::StatusOr<std::vector<Statistic>> Reduce(const std::vector<Op>& ops,
                                                        const Expression& terms) = 0;

  [[nodiscard]] Op op() const { return plan().outputs[0].op; }
};

struct DerivativeRule {
  // Null if every slope is 0.
  absl::StatusOr<Expression> (*weigh)(Point& at, const Expression& seed) = nullptr;
  int64_t statistics = 0;  // The most values and indices per group that it holds at a time.
};

}  // namespace tenfold::ops
