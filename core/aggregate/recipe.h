// An op is a recipe: the states it needs, and how to get its values out of them.
#pragma once

#include <span>
#include <vector>

#include "tenfold/core/aggregate/derivative_rule.h"
#include "tenfold/core/aggregate/passes.h"
#include "tenfold/core/aggregate/state.h"
#include "tenfold/core/aggregate/writer.h"

namespace tenfold::ops {

// Up to kMaxTileGroups groups that have seen all their elements.
struct Finished {
  const Plan& plan;
  Op op;
  std::span<const State* const> states;  // In the recipe's order.
  int64_t first;                         // Group i is group first + i of the states.
  int64_t count;
  const int64_t* present;  // Each group's elements; null if all have the plan's group size.
  int64_t slot = 0;        // An op with several values for each group is finished once for each.

  template <typename S>
  [[nodiscard]] const S& state(size_t index = 0) const {
    return static_cast<const S&>(*states[index]);
  }
  [[nodiscard]] int64_t SizeOfGroup(int64_t i) const {
    return present != nullptr ? present[i] : plan.group_size;
  }
  // SizeOfGroup as a double, in a form that loops can be vectorized over.
  [[nodiscard]] auto Divisors() const {
    return [sizes = present, size = static_cast<double>(plan.group_size)](int64_t i) {
      return sizes != nullptr ? static_cast<double>(sizes[i]) : size;
    };
  }
};

struct Recipe {
  std::vector<StateSpec> states;
  void (*finish)(const Finished& groups, Writer& out);
  DerivativeRule derivative = {};
  // Set if one pass may not be enough. A plan's ops that set it have one state between them.
  PassesMaker make_passes = nullptr;
};

// `spec` for a real input, or one for each part of a complex one.
std::vector<StateSpec> ForEachPart(const Plan& plan, StateSpec spec);

// Whether arithmetic in float32, or plainly in float64, is precise enough for the output.
bool IsNarrow(const Plan& plan, const OutputPlan& output);

// Flags of the states that find an extreme's index.
inline constexpr unsigned kLeast = 1;
inline constexpr unsigned kLast = 2;

// No real product comes near this exponent, and two of them can be added.
inline constexpr int64_t kMaxExponent = int64_t{1} << 61;

constexpr bool SeeksLeast(Op op) {
  return op == Op::kMin || op == Op::kArgmin || op == Op::kMinWithIndex;
}

}  // namespace tenfold::ops
